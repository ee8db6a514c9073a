// Where a search matches on screen. As in index/search.py, JSON's punctuation and spacing make no difference.

import { spell } from "./dom.js";

const GAP = String.raw`[\s"{}[\]:,\\]`;
const GAPS = new RegExp(String.raw`(?:\\[\\nrt]|${GAP})+`);
export const MAX_MATCHES = 2000;

export const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

function patternFor(query) {
  const text = query.replace(/(.)…$/, "$1");
  const words = text.split(GAPS).filter(Boolean).map(escaped);
  if (!words.length) return new RegExp(escaped(text), "giu");
  // `"a"` does not match the start of `"abc"`.
  const start = /^\s*["{[]/.test(text) ? `(?<=^|${GAP})` : "";
  const end = /["}\],:]\s*$/.test(text) ? `(?=$|${GAP})` : "";
  return new RegExp(`${escaped(text)}|${start}${words.join(String.raw`(?:\\[nrt]|${GAP})+`)}${end}`, "giu");
}

/** For each text, the spans of its spelled form that match. A match may run on from one text into the next. */
export function matchesIn(texts, query) {
  const spans = texts.map(() => []);
  if (!query) return spans;
  const spelled = texts.map(spell);
  let [index, offset, total] = [0, 0, 0];
  for (const found of spelled.join("\n").matchAll(patternFor(query))) {
    if (++total > MAX_MATCHES) break;
    let isFirst = true;
    for (const end = found.index + found[0].length; ; offset += spelled[index++].length + 1) {
      const [from, to] = [Math.max(found.index - offset, 0), Math.min(end - offset, spelled[index].length)];
      if (from < to) {
        spans[index].push([from, to, isFirst ? "mark.match.first" : "mark.match"]);
        isFirst = false;
      }
      if (end <= offset + spelled[index].length + 1) break;
    }
  }
  return spans;
}
