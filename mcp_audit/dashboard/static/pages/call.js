import { download, get } from "../api.js";
import { h } from "../dom.js";
import { fields } from "../fields.js";
import { count, duration, fullTime, sentence, size, words } from "../format.js";
import { icon } from "../icons.js";
import { action, badge, empty, facts, finding, outcome, serverLink } from "../parts.js";
import { link } from "../route.js";

export const titleOf = (row) => row.tool_name || row.method || row.kind;

function decision({ verdict, rule, reason, dry_run: isDryRun }) {
  return h(".finding", h(".line", badge(verdict), h("strong", `Rule ${rule ?? "unknown"}`), isDryRun && badge("dry run")), reason && h("p", reason));
}

export async function callDetail(id, params, pulse) {
  const close = h("a.tool.close", { href: link("calls", "", params), "aria-label": "Close", title: "Close (Esc)" }, icon("close"));
  let call;
  try {
    call = await get("call", { id });
  } catch (error) {
    return h("", h("header", h("h2", "Call"), close), empty("search", "That call cannot be shown", sentence(error.message)));
  }
  const filtered = (name, value, text = value) => value && h("a", { href: link("calls", "", { [name]: value }) }, text);
  const copyLink = () => navigator.clipboard.writeText(`${location.origin}/${link("calls", call.event_id)}`).then(() => "Link copied");
  const section = (title, body) => h("section", h("h3", title), body);
  return h(
    "",
    h("header", h("h2", titleOf(call)), outcome(call.outcome), call.policy_flags.map((flag) => badge(call.severity ?? "high", words(flag))), close),
    h(
      ".body",
      facts([
        ["Server", call.server_name && h("a", { href: serverLink(call.server_name, pulse) }, call.server_name)],
        ["Client", filtered("client", call.client_id)],
        ["Machine", call.machine],
        ["Session", filtered("session", call.session_id, call.session_id.slice(0, 8))],
        ["Method", call.method],
        ["Recorded by", call.source],
        ["Duration", call.duration_ms !== null && duration(call.duration_ms)],
        ["Size", size(call.bytes)],
        ["Chain line", Number.isInteger(call.n) && count(call.n)],
        ["Also recorded as", call.twin && h("a", { href: link("calls", call.twin) }, call.twin.slice(0, 8))],
        ["Time", fullTime(call.timestamp)],
      ]),
      call.remarks.map((remark) => h("p.remark", remark)),
      call.findings.length > 0 && section("Findings", call.findings.slice(0, 100).map(finding)),
      call.decision && section("Decision", decision(call.decision)),
      call.sections.map(({ title, fields: rows }) => section(title, fields(rows, call.findings))),
    ),
    h("footer", h("code.muted", call.event_id), action("", "Copy link", copyLink), action("", "Download JSON", () => download("call", { id: call.event_id, whole: "1" }, "call.json"))),
  );
}
