import { h } from "./dom.js";

// The server has spelled out every invisible character. Unchanged text gets them all back, to be judged as any
// text is. Changed text gets its tags back, so that a run of them is shown as the text that it hides.
const restore = (pattern) => (text) => text.replace(pattern, (_, code) => String.fromCodePoint(parseInt(code, 16)));
const withTags = restore(/<U\+(E00[2-7][0-9A-F])>/g);
const unspelled = restore(/<U\+((?:10|[0-9A-F])?[0-9A-F]{4})>/g);

function side(change, own, tag) {
  const parts = change.words.filter(([op]) => op === "same" || op === own);
  if (!parts.length) return h(".side.absent", "not present");
  return h(`.side.${own}`, parts.map(([op, text]) => (op === own ? h(tag, withTags(text)) : unspelled(text))));
}

/** Field changes from pins/diff.py, side by side. */
export function diff(changes, before = "Trusted", after = "Now") {
  return h(
    ".diff",
    h(".heading", before),
    h(".heading", after),
    changes.map((change) => [h("code.path", change.path), side(change, "removed", "del"), side(change, "added", "ins")]),
  );
}
