// Two cards of a session's page: its calls under their prompts, and what its edits changed.

import { h } from "../dom.js";
import { count, plural, time } from "../format.js";
import { badge, card, outcome } from "../parts.js";

const OPEN_ROWS = 60; // a session with more starts with its prompts folded, but for those that have a flagged call
const OPEN_FILES = 3;
const SHOWN = 8; // items of a list; the rest are folded
const LINE_KINDS = { "+": "added", "-": "removed", "@": "muted" };

export function folded(key, items, leftOut = 0) {
  return [
    items.slice(0, SHOWN),
    items.length > SHOWN && h("details", { "data-key": key }, h("summary.muted", `${count(items.length - SHOWN)} more`), h(".body", items.slice(SHOWN))),
    leftOut > 0 && h("p.muted", `${plural(leftOut, "more mention")} did not fit; the timeline has every call.`),
  ];
}

export function courseCard(course, morePrompts, callHref) {
  const isShort = course.flat().length <= OPEN_ROWS;
  const label = (row) => (row.event_id ? h("a.label", { href: callHref(row.event_id) }, row.label) : h("span.label", row.label));
  const text = (row) => (row.kind === "call" ? h("code", { title: row.text }, row.text) : h("span.words", row.text.trim()));
  const step = (row) => h(`.step.is-${row.kind}`, { style: { marginLeft: `${(row.depth - 1) * 20}px` } }, label(row), text(row), outcome(row.outcome), row.flagged && badge("high", "flagged"));

  function turn([prompt, ...rows]) {
    const isFlagged = rows.some((row) => row.flagged);
    const heading = h("summary", h("span.step.is-prompt", label(prompt), text(prompt), isFlagged && badge("high", "flagged")));
    return h("details", { "data-key": `prompt ${prompt.event_id}`, open: isShort || isFlagged }, heading, h(".steps", rows.map(step)));
  }

  const more = morePrompts > 0 && h("p.muted", `Not shown: ${plural(morePrompts, "more prompt")}.`);
  return course.length > 0 && card("What was asked, and what was done", null, h(".body.course", course.map(turn), more));
}

export function changesCard({ changes: { files }, cwd }, remarks, callHref) {
  const within = (path) => (cwd && ["/", "\\"].some((slash) => path.startsWith(cwd + slash)) ? path.slice(cwd.length + 1) : path);
  const change = ({ call, note, diff, lines_cut: linesCut }) => [
    h("p.muted", h("a", { href: callHref(call.event_id) }, `${time(call.timestamp)} ${call.tool_name}`), note && `: ${note}`),
    diff.length > 2 && h("pre.hunks", diff.slice(2).map((line) => h(`span.${LINE_KINDS[line[0]] ?? ""}`, line))),
    linesCut > 0 && h("p.muted", `Not shown: ${plural(linesCut, "more line")}.`),
  ];
  const file = ({ path, added, removed, changes }) =>
    h(
      "details",
      { "data-key": `file ${path}`, open: files.length <= OPEN_FILES },
      h("summary", h("code", { title: path }, within(path)), added > 0 && h("span.added", ` +${count(added)}`), removed > 0 && h("span.removed", ` −${count(removed)}`)),
      h(".steps", changes.map(change)),
    );
  return files.length > 0 && card("What was changed", null, h(".body.file-changes", folded("changes", files.map(file)), remarks.map((remark) => h("p.muted", remark))));
}
