// A payload or definition, from the rows of store/outline.py, with the findings' evidence marked in place.

import { h, spell } from "./dom.js";

const MASK = /(\[REDACTED[^\]]{0,60}\])/;

function spansOf(text, findings) {
  const spans = [];
  for (const { excerpt } of findings) {
    const parts = String(excerpt ?? "").replace(/^…|…$/g, "").split(/\s+/).filter(Boolean);
    const pattern = parts.map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+");
    const found = pattern && new RegExp(pattern).exec(text);
    if (found) spans.push([found.index, found.index + found[0].length]);
  }
  // Some excerpts quote the harmless words around the evidence too; a narrower one inside them says more.
  const surrounds = (outer, inner) => outer[0] <= inner[0] && inner[1] <= outer[1] && inner[1] - inner[0] < outer[1] - outer[0];
  return spans.filter((span) => !spans.some((other) => surrounds(span, other))).sort((one, other) => one[0] - other[0]);
}

const masked = (text) => text.split(MASK).map((part, index) => (index % 2 ? h("span.masked", part) : part));

/** `text` with the findings' excerpts marked; all of it, if they quote a decoded form that is not there. */
export function evidence(text, findings) {
  if (!findings.length) return masked(text);
  const spelled = spell(text);
  const spans = spansOf(spelled, findings);
  const parts = [];
  let done = 0;
  for (const [start, end] of spans.length ? spans : [[0, spelled.length]]) {
    if (end <= done) continue;
    parts.push(masked(spelled.slice(done, start)), h("mark", spelled.slice(Math.max(start, done), end)));
    done = end;
  }
  return [parts, masked(spelled.slice(done))];
}

export function fields(rows, findings = []) {
  return h(
    ".fields",
    rows.map(([depth, key, path, type, text]) => {
      const here = findings.filter((found) => found.path === path);
      const value = type === "omitted" ? `… ${text}, not shown` : type === "string" ? evidence(text || '""', here) : text;
      const indent = { paddingLeft: `${Math.min(depth, 16) * 2}ch` };
      return h(".field", { style: indent }, key !== null && h("span.key", key), h(`span.value.${type}`, value));
    }),
  );
}
