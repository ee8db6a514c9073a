import { get } from "../api.js";
import { activityChart, legend, sparkline } from "../chart.js";
import { h } from "../dom.js";
import { ago, count, percent, plural, sentence, words } from "../format.js";
import { badge, card, empty, header, nothingRecorded, serverLink, table, tile, when } from "../parts.js";
import { link } from "../route.js";
import { STATES } from "./chain.js";

const RANGES = { "24h": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days" };
const SEVERITIES = ["critical", "high", "medium", "low", "info"];

/** One item for each tool with findings or an unreviewed change, under its worst severity. */
export function concerns(findings, changes = []) {
  const named = changes.map(({ server, name, status, severity, why }) => ({ server_name: server, tool: name, rule: `definition ${status}`, severity, why, isChange: true }));
  const changeOf = (found) => found.rule === "rug_pull" && named.find(({ server_name, tool }) => server_name === found.server_name && tool === found.tool);
  for (const found of findings.filter(changeOf)) Object.assign(changeOf(found), { timestamp: found.timestamp, diff: found.excerpt });
  const all = [...named, ...findings.filter((found) => !changeOf(found))];
  all.sort((one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity));
  const groups = Map.groupBy(all, (found) => JSON.stringify([found.machine || "", found.server_name, found.tool, !!found.in_call]));
  return [...groups.values()].map((group) => ({
    ...group.find((found) => found.excerpt),
    ...group[0],
    isChange: group.some((found) => found.isChange),
    rules: group.map((found) => words(found.rule)),
  }));
}

function concern(item, pulse) {
  let href = link("calls", item.event_id, { flagged: "1", machine: item.machine });
  if (item.isChange) href = link("changes");
  else if (!item.in_call && !pulse.team) href = link("servers", item.server_name, { tool: item.tool });
  const place = [item.machine, item.server_name, item.tool].filter(Boolean).join(" / ");
  return h(
    "a.concern",
    { href, "data-row": true, title: item.why },
    h(".line", badge(item.severity), h("strong", place), h("span.muted.push", item.timestamp && when(item.timestamp))),
    h(".rules", sentence(item.rules.join(", "))),
    h("code.muted", item.excerpt || item.diff || item.why),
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
  const { activity, findings, servers } = await get("overview", { range, utc_offset: offset });
  const open = concerns(findings, pulse.changes);
  if (!pulse.entries && !open.length) return h("", header("Overview"), h(".card", nothingRecorded(pulse)));

  const total = (name) => activity.spans.reduce((sum, span) => sum + span[name], 0);
  const totalsOf = new Map(Object.entries(activity.servers));
  const callsOf = (server) => totalsOf.get(server.server_name)?.calls ?? 0;
  const since = activity.spans[0].start;
  const serious = open.filter(({ severity }) => SEVERITIES.indexOf(severity) < 2).length;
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
      tile("Open findings", count(open.length), `${count(serious)} high or critical`, { href: link("calls", "", { since, flagged: "1" }), tone: serious ? "bad" : "" }),
      tile("Awaiting approval", count(waiting), waiting ? "an agent is waiting" : "nobody is waiting", { href: link("approvals"), tone: waiting ? "note" : "" }),
      pulse.chain && chainTile(pulse.chain),
    ),
    card("Activity", legend(), activityChart(activity)),
    h(
      ".columns",
      card(
        "Open findings",
        h("a", { href: link("calls", "", { flagged: "1" }) }, "All flagged traffic"),
        open.length ? h(".concerns", open.map((item) => concern(item, pulse))) : empty("check", "No open findings", `Nothing was flagged in the last ${RANGES[range]}, and no change awaits review.`),
      ),
      card("Servers", null, table(["Server", "Trend", ">Calls", ">Errors", ">Findings", ">Last heard"], rows)),
    ),
  );
}
