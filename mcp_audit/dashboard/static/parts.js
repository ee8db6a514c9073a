// Pieces that several pages are made of.

import { h } from "./dom.js";
import { ago, fullTime, sentence, size, words } from "./format.js";
import { icon } from "./icons.js";
import { link } from "./route.js";

const TONES = new Map(
  Object.entries({
    good: ["ok", "approved", "trusted", "allow", "intact"],
    warn: ["tool_error", "cancelled", "medium", "ask", "added", "changed", "partial"],
    bad: ["error", "crashed", "high", "rejected", "deny", "denied"],
    worst: ["critical", "broken"],
    note: ["pending", "low"],
  }).flatMap(([tone, names]) => names.map((name) => [name, tone])),
);
const toneOf = (name) => TONES.get(name) ?? "plain";

/** Coloured by what `name` is: a severity, a risk, a status or a verdict. */
export const badge = (name, label = words(name)) => h(`span.badge.${toneOf(name)}`, label);

export function outcome(name) {
  return name && h(`span.outcome.${toneOf(name)}`, words(name));
}

/** An agent reports no end of what its own tools leave running, so such a call is not waiting for one. */
export const outcomeOf = (row) => outcome(row.outcome === "pending" && row.server_name === "builtin" ? "background" : row.outcome);

export const when = (stamp) => h("time", { datetime: stamp, title: fullTime(stamp) }, ago(stamp));

export function header(title, summary, ...actions) {
  return h("header.page-header", h("", h("h1", title), summary && h("p", summary)), h(".actions", actions));
}

export function card(title, aside, ...body) {
  return h("section.card", h("header", h("h2", title), aside), body);
}

export function tile(label, value, note, { href, tone = "" } = {}) {
  const parts = [h("span.label", label), h("strong", value), h("span.muted", note)];
  return href ? h(`a.tile.${tone}`, { href }, parts) : h(`.tile.${tone}`, parts);
}

export function empty(symbol, title, advice, ...commands) {
  return h(".empty", icon(symbol), h("h3", title), h("p", advice), commands.map((line) => h("code", line)));
}

export const JOINING = ["mcp-audit tokens create NAME --role agent", `mcp-audit join ${location.origin}`];

export function nothingRecorded(pulse) {
  const title = "Nothing has been recorded yet";
  if (pulse.chain?.state === "broken") return empty("alert", "The log has been emptied or removed", ["Lines that it once had are gone. See ", h("a", { href: link("chain") }, "Integrity"), "."]);
  if (pulse.team) return empty("timeline", title, "Make an agent token for each machine here, and join with it there.", ...JOINING);
  const advice = "Import what your agents have done so far. For calls as they happen, put the recorder in front of your MCP servers, then restart your client.";
  return empty("timeline", title, advice, "mcp-audit import history", "mcp-audit wrap");
}

export function stillIndexing({ done, total }) {
  const amount = total ? `${size(done)} of about ${size(total)} has been read. ` : "";
  const notice = empty("clock", "Indexing the log", `${amount}This page appears when that is done; later starts read only what is new.`);
  notice.append(h("progress", { "aria-label": "Indexing", max: total || null, value: total ? done : null }));
  return h(".card", notice);
}

/** A title that begins with `>` marks a column of figures, which is aligned right. */
export function table(titles, rows) {
  const cell = (tag, index) => (titles[index].startsWith(">") ? `${tag}.figure` : tag);
  const names = titles.map((title) => title.replace(/^>/, ""));
  const head = names.map((name, index) => h(cell("th", index), { scope: "col" }, name));
  const body = rows.map((cells) => h("tr", cells.map((content, index) => h(cell("td", index), { "data-title": names[index] }, content))));
  return h(".scroller", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Pairs with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return h("dl.facts", known.map(([name, value]) => h("", h("dt", name), h("dd", value))));
}

// An agent's own tools belong to no server, and have no page.
export const NO_SERVER = "(no server)";

export function serverLink(name, pulse) {
  if (!name) return link("calls");
  return pulse.team ? link("fleet", "", { server: name }) : link("servers", name);
}

/** Links to the pages on either side of this one. `hrefOf` takes a page's number, or "" for the first. */
export function pager(page, hasOlder, hrefOf) {
  const to = (label, number) => h("a.button", { href: hrefOf(number > 1 ? number : ""), "data-key": label }, label);
  return (page > 1 || hasOlder) && h(".line", h("span.muted", `Page ${page}`), page > 1 && to("Newer", page - 1), hasOlder && to("Older", page + 1));
}

/** `dismissal` and `resolution` are sentences that say who closed it, and why. */
export function finding({ severity, rule, why, excerpt, tool, path, dismissal, resolution }) {
  const grade = dismissal ? "dismissed" : severity;
  return h(
    `.finding.${toneOf(grade)}`,
    h(".line", badge(grade), resolution && badge("resolved"), h("strong", sentence(words(rule))), h("code.muted", [tool, path].filter(Boolean).join(" · "))),
    why && h("p", why),
    excerpt && h("code.excerpt", excerpt),
    (dismissal || resolution) && h("p", dismissal || resolution),
  );
}

/** What the user's own model made of a definition. A "fine" closes nothing, since the text may have talked it round. */
export function opinion(judged) {
  return judged && h(`p.remark.${judged.verdict === "bad" ? "bad" : ""}`, h("strong", `Second opinion of ${judged.model}: ${judged.verdict}. `), judged.why);
}

export function submitOnEnter(field, button) {
  field.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && button.click());
  return field;
}

export function toast(message, tone = "good") {
  const note = h(`.toast.${tone}`, icon(tone === "good" ? "check" : "alert"), h("span", sentence(message)));
  document.querySelector(".toasts").append(note);
  setTimeout(() => note.remove(), tone === "good" ? 4000 : 10_000);
}

/** A button that waits for `act`, says how it went, and has the page drawn again. */
export function action(selector, label, act, attributes = {}) {
  async function onclick({ currentTarget: button, detail: clicks }) {
    if (clicks > 1) return; // by its second half, a double click may be on the next card's button
    button.disabled = true;
    try {
      const message = await act();
      if (message) toast(message);
    } catch (error) {
      toast(error.message, "bad");
    }
    button.disabled = false;
    dispatchEvent(new Event("acted"));
  }
  return h(`button.button${selector}`, { type: "button", onclick, ...attributes }, label);
}
