import { get } from "../api.js";
import { activityChart, edgesOf, legend, sparkline } from "../chart.js";
import { h } from "../dom.js";
import { ago, count, dayAndHour, percent, plural } from "../format.js";
import { badge, card, empty, header, NO_SERVER, nothingRecorded, serverLink, table, tile, when } from "../parts.js";
import { link } from "../route.js";
import { STATES } from "./chain.js";
import { concern, countOf } from "./findings.js";

// Hours in a bar of the chart, and the number of bars.
const RANGES = { "24h": [1, 24], "7d": [4, 42], "30d": [24, 30], "90d": [72, 30], "1y": [288, 31] };

/** Unless the reader chose a range, it is the shortest that has a call. */
async function load(chosen) {
  const read = async (range) => ({ range, ...(await get("overview", { edges: edgesOf(...RANGES[range]).join(" ") })) });
  if (Object.hasOwn(RANGES, chosen)) return read(chosen);
  const today = await read("24h");
  if (today.activity.spans.some(({ calls }) => calls)) return today;
  const [latest] = (await get("calls", { counted: "1" })).rows;
  const wider = latest && Object.keys(RANGES).find((range) => edgesOf(...RANGES[range])[0] * 1000 <= Date.parse(latest.timestamp));
  return wider ? read(wider) : today;
}

function serverRow(server, totals, since, pulse) {
  const name = server.server_name;
  const linked = (number, content, page, params) => (number && name ? h("a.cell-link", { href: link(page, "", { server: name, ...params }) }, content) : content);
  return [
    h("a.row-link", { href: serverLink(name, pulse), "data-row": true, title: name }, name || NO_SERVER),
    totals && sparkline(totals.trend),
    linked(totals?.calls, count(totals?.calls ?? 0), "calls", { since, counted: "1" }),
    percent(totals?.errors, totals?.calls),
    server.open_findings ? linked(true, badge(server.severity, server.open_findings), "findings") : h("span.muted", "–"),
    h("span.muted", when(server.last_seen)),
  ];
}

function chainTile({ state, checked_at: at, running }) {
  const note = running ? "verifying…" : at ? `checked ${ago(at)}` : "not verified";
  return tile("Log integrity", STATES[state].word, note, { href: link("chain"), tone: STATES[state].tone });
}

export async function overview({ params }, pulse) {
  const { range, activity, findings: open, open_findings: bySeverity, servers } = await load(params.range);
  if (!pulse.entries && !open.length && pulse.chain?.state !== "broken") return h("", header("Overview"), h(".card", nothingRecorded(pulse)));

  const total = (name) => activity.spans.reduce((sum, span) => sum + span[name], 0);
  const totalsOf = new Map(Object.entries(activity.servers));
  const callsOf = (server) => totalsOf.get(server.server_name)?.calls ?? 0;
  const since = activity.spans[0].start;
  const called = [...totalsOf].filter(([name, { calls }]) => name && calls).length;
  const serious = bySeverity.critical + bySeverity.high;
  const waiting = pulse.approvals.pending;
  const choice = (name) => h("a", { href: link("", "", { range: name }), "aria-current": name === range && "true" }, name);
  const rows = servers.toSorted((one, other) => callsOf(other) - callsOf(one) || one.server_name.localeCompare(other.server_name)).map((server) => serverRow(server, totalsOf.get(server.server_name), since, pulse));
  return h(
    "",
    header("Overview", `What your agents did since ${dayAndHour(since)}. Open findings are from any time.`, h(".segmented", Object.keys(RANGES).map(choice))),
    h(
      ".tiles",
      tile("Calls", count(total("calls")), `on ${plural(called, "server")}`, { href: link("calls", "", { since, counted: "1" }) }),
      tile("Error rate", percent(total("errors"), total("calls")), `${plural(total("errors"), "error")}, ${count(total("denied"))} denied`, { href: link("calls", "", { since, errors: "1", counted: "1" }) }),
      tile("Open findings", count(countOf(bySeverity)), `${count(serious)} high or critical`, { href: link("findings"), tone: serious ? "bad" : "" }),
      tile("Awaiting approval", count(waiting), waiting ? `${waiting === 1 ? "call waits" : "calls wait"} for an answer` : "no call is waiting", { href: link("approvals"), tone: waiting ? "note" : "" }),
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
      card("Servers", null, h(".server-totals", table(["Server", "Trend", ">Calls", ">Errors", ">Findings", ">Last heard"], rows))),
    ),
  );
}
