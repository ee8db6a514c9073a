import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count, fullTime, plural, sentence, size, time, words } from "../format.js";
import { icon } from "../icons.js";
import { action, badge, card, facts, header, table, tile, when } from "../parts.js";
import { link } from "../route.js";

export const STATES = {
  intact: { word: "Intact", tone: "good", symbol: "check", title: "The chain is intact", text: "Every line's hash matches its content and the line before it." },
  partial: { word: "Partial", tone: "warn", symbol: "alert", title: "Part of the log has no chain", text: "Lines without a chain, such as the Go tool's, cannot be checked. No chained line is out of place." },
  broken: { word: "Broken", tone: "bad", symbol: "alert", title: "The log has been altered", text: "Keep a copy of the files as they are, and compare them with what your sinks received." },
  changed: { word: "Changed", tone: "warn", symbol: "clock", title: "The log has changed since it was verified", text: "It did more than grow, so it is being verified again. Rotation causes this too." },
  unchecked: { word: "Unchecked", tone: "", symbol: "clock", title: "The log has not been verified", text: "Verifying reads every line, which takes a moment on a long log." },
};

function remarks(title, list, more, tone) {
  const rows = list.map((remark) => [badge(tone, words(remark.kind)), h("span.wrap", remark.message, " ", remark.event_id && h("a", { href: link("calls", remark.event_id, { everything: "1" }) }, "Open the line"))]);
  return rows.length > 0 && card(title, more > 0 && h("span.muted", `and ${count(more)} more; see mcp-audit verify --json`), table(["Kind", "What"], rows));
}

/** The dashboard remembers a head of its own, which says nothing about the time before it started. */
function uncheckedOf({ unchecked }, givenHead) {
  const others = unchecked.filter((what) => !what.includes("--head"));
  return givenHead ? others : [...others, "lines cut off the end before the dashboard started: keep the head elsewhere, and give it as ui --head"];
}

export async function chain(route, pulse) {
  const { state, report, error, running, pubkey, given_head: givenHead, checked_at: checkedAt, verified_at: verifiedAt } = await get("chain");
  const { tone, symbol, title, text } = STATES[state];
  const verify = action(".primary", running ? "Verifying…" : "Verify now", () => post("chain/verify").then(() => ""), { disabled: running, "data-key": "verify" });
  return h(
    "",
    header("Integrity", "Each line holds the hash of the one before, so an edit, a removal or a reordering shows.", verify),
    h(`.card.verdict.${tone}`, icon(symbol), h("", h("h2", title), h("p", error || text)), checkedAt && h("span.muted.push", `checked at ${time(checkedAt)}, `, when(checkedAt))),
    report && state !== "changed" && [
      h(
        ".tiles",
        tile("Lines", count(report.lines), `in ${plural(report.files, "file")}`),
        tile("Problems", count(report.problems.length + report.more_problems), "edits, removals or reorderings", { tone: report.ok ? "" : "bad" }),
        tile("Signed checkpoints", pubkey ? count(report.checkpoints) : "–", pubkey ? `${plural(report.unsigned_lines, "line")} after the last, at ${time(verifiedAt)}` : "start with --pubkey to check them"),
        tile("Traffic missed", size(report.missing_bytes), `as the log's gap lines said at ${time(verifiedAt)}`, { tone: report.missing_bytes ? "warn" : "" }),
      ),
      remarks("Problems", report.problems, report.more_problems, "broken"),
      remarks("Notes", report.notes, report.more_notes, "note"),
      card(
        "What was checked",
        report.head && action("", "Copy the head", () => navigator.clipboard.writeText(report.head).then(() => "Head copied; keep it off this machine")),
        h(
          ".body",
          [["Log", pulse.log], ["Earliest line", report.since && fullTime(report.since)], ["Head", report.head], ["Head given with --head", givenHead], ["Public key", pubkey]].map(([name, value]) => value && facts([[name, h("code", value)]])),
          h("p", "Every line was verified ", when(verifiedAt), ". While the dashboard runs, new lines are checked as they come, and any other change has the whole log verified again."),
          uncheckedOf(report, givenHead).map((what) => h("p.remark", h("strong", "Not checked: "), sentence(what.replaceAll("`", "")))),
        ),
      ),
    ],
  );
}
