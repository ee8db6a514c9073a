import { get } from "../api.js";
import { activityChart, legend, sparkline } from "../chart.js";
import { h } from "../dom.js";
import { ago, count, percent, plural, sentence, words } from "../format.js";
import { badge, card, empty, header, nothingRecorded, serverLink, table, tile, when } from "../parts.js";
import { link } from "../route.js";
import { STATES } from "./chain.js";
import { findingLink, placeOf, countOf } from "./findings.js";

const RANGES = { "24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days" };

function concern(item) {
  return h(
    "a.concern",
    { href: findingLink(item), "data-row": true, title: item.why },
    h(".line", badge(item.severity), h("strong", placeOf(item)), h("span.muted.push", when(item.last_seen))),
    h(".rules", sentence(words(item.rule))),
    h("code.muted", item.excerpt || item.why),
  );
}

function serverRow(server, totals, open, pulse) {
  const own = open.filter((item) => item.server_name === server.server_name);
  return [
    h("a.row-link", { href: serverLink(server.server_name, pulse), "data-row": true }, server.server_name || "(unnamed)"),
    totals && sparkline(totals.trend),
    count(totals?.calls ?? 0),
    percent(totals?.errors, totals?.calls),
    own.length ? badge(own[0].severity, own.length) : h("span.muted", "–"),
    h("span.muted", when(server.last_seen)),
  ];
}

function chainTile({ state, checked_at: at, running }) {
  const note = running ? "verifying…" : at ? `verified ${ago(at)}` : "not verified";
  return tile("Log integrity", STATES[state].word, note, { href: link("chain"), tone: STATES[state].tone });
}

export async function overview({ params }, pulse) {
  const range = Object.hasOwn(RANGES, params.range) ? params.range : "24h";
  const offset = String(Math.round(-new Date().getTimezoneOffset() / 60));
  const { activity, findings: open, open_findings: bySeverity, servers } = await get("overview", { range, utc_offset: offset });
  if (!pulse.entries && !open.length) return h("", header("Overview"), h(".card", nothingRecorded(pulse)));

  const total = (name) => activity.spans.reduce((sum, span) => sum + span[name], 0);
  const totalsOf = new Map(Object.entries(activity.servers));
  const callsOf = (server) => totalsOf.get(server.server_name)?.calls ?? 0;
  const since = activity.spans[0].start;
  const serious = bySeverity.critical + bySeverity.high;
  const waiting = pulse.approvals.pending;
  const choice = (name) => h("a", { href: link("", "", { range: name }), "aria-current": name === range && "true" }, name);
  const rows = servers.toSorted((one, other) => callsOf(other) - callsOf(one)).map((server) => serverRow(server, totalsOf.get(server.server_name), open, pulse));
  return h(
    "",
    header("Overview", `What your agents did in the last ${RANGES[range]}.`, h(".segmented", Object.keys(RANGES).map(choice))),
    h(
      ".tiles",
      tile("Calls", count(total("calls")), `on ${plural(totalsOf.size, "server")}`, { href: link("calls", "", { since }) }),
      tile("Error rate", percent(total("errors"), total("calls")), `${plural(total("errors"), "error")}, ${count(total("denied"))} denied`, { href: link("calls", "", { since, errors: "1" }) }),
      tile("Open findings", count(countOf(bySeverity)), `${count(serious)} high or critical`, { href: link("findings"), tone: serious ? "bad" : "" }),
      tile("Awaiting approval", count(waiting), waiting ? "an agent is waiting" : "nobody is waiting", { href: link("approvals"), tone: waiting ? "note" : "" }),
      pulse.chain && chainTile(pulse.chain),
    ),
    card("Activity", legend(), activityChart(activity)),
    h(
      ".columns",
      card(
        "Open findings",
        h("a", { href: link("findings", "", { everything: "1" }) }, "All findings"),
        open.length ? h(".concerns", open.map(concern)) : empty("check", "No open findings", "Whatever the detectors find stays here until someone closes it."),
      ),
      card("Servers", null, table(["Server", "Trend", ">Calls", ">Errors", ">Findings", ">Last heard"], rows)),
    ),
  );
}
