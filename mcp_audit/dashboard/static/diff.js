import { h } from "./dom.js";

// The server has spelled out each tag character; put back, a run of them is shown as the text that it hides.
const withTags = (text) => text.replace(/<U\+(E00[2-7][0-9A-F])>/g, (_, code) => String.fromCodePoint(parseInt(code, 16)));

function side(change, own, tag) {
  const parts = change.words.filter(([op]) => op === "same" || op === own);
  if (!parts.length) return h(".side.absent", "not present");
  return h(`.side.${own}`, parts.map(([op, text]) => (op === own ? h(tag, withTags(text)) : withTags(text))));
}

/** Field changes from recorder/pins/diff.py, side by side. */
export function diff(changes, before = "Trusted", after = "Now") {
  return h(
    ".diff",
    h(".heading", before),
    h(".heading", after),
    changes.map((change) => [h("code.path", change.path), side(change, "removed", "del"), side(change, "added", "ins")]),
  );
}
