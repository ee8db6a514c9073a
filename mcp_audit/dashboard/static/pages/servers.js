import { get } from "../api.js";
import { h } from "../dom.js";
import { evidence, fields } from "../fields.js";
import { count, duration, percent, plural, size } from "../format.js";
import { badge, card, empty, finding, header, NO_SERVER, nothingRecorded, opinion, serverLink, table, tile, when } from "../parts.js";
import { link } from "../route.js";
import { concern } from "./findings.js";

// Calls that name no tool are listed under their method.
const CALL_METHODS = ["tools/call", "resources/read", "prompts/get"];

async function allServers(pulse) {
  const { servers } = await get("servers");
  const rows = servers.toSorted((one, other) => one.server_name.localeCompare(other.server_name)).map((server) => {
    return [
      h("a.row-link", { href: serverLink(server.server_name, pulse), "data-row": true }, server.server_name || NO_SERVER),
      server.open_findings ? badge(server.severity, plural(server.open_findings, "open finding")) : badge("ok", "no open findings"),
      count(server.tools_used),
      count(server.calls),
      percent(server.errors, server.calls),
      count(server.denied),
      h("span.muted", when(server.last_seen)),
    ];
  });
  const titles = ["Server", "Status", ">Tools used", ">Calls", ">Errors", ">Denied", ">Last heard"];
  return h("", header("Servers", "Every server in the log, with totals for all of it."), h(".card", rows.length ? table(titles, rows) : nothingRecorded(pulse)));
}

/** A definition's findings are made anew and have no ids, so they are matched with the logged ones by rule and tool. */
function withClosure(found, logged) {
  const { status, review } = logged.find((item) => !item.in_call && item.rule === found.rule && item.tool === found.tool) ?? {};
  const by = review && `by ${review.by}${review.reason ? `: ${review.reason}` : "."}`;
  return { ...found, dismissal: status === "dismissed" && by && `Dismissed ${by}`, resolution: status === "resolved" && by && `Resolved ${by}` };
}

function definition(server, item, chosen) {
  const text = item.fields.find(([depth, key]) => depth === 0 && (key === "description" || key === "instructions"));
  const live = item.findings.filter((found) => !found.dismissal);
  const needsLook = live.length > 0 || !["trusted", "unpinned"].includes(item.status);
  const inText = live.filter((found) => found.path === text?.[2]);
  return h(
    `article.definition.${item.name === chosen ? "chosen" : ""}`,
    { "data-row": true, "data-key": `definition ${item.kind} ${item.name}`, tabindex: -1 },
    h(
      ".line",
      h("h3", item.name),
      item.kind !== "tool" && item.kind !== item.name && badge(item.kind),
      badge(item.status === "trusted" ? "pinned" : item.status),
      needsLook && item.severity && h("a", { href: link("changes", "", { server, name: item.name }) }, "Review the change"),
      item.kind === "tool" && h("a.push", { href: link("calls", "", { server, tool: item.name }) }, "Calls"),
    ),
    text && h(`p.description.${inText.length ? "" : "brief"}`, evidence(text[4], inText)),
    item.findings.map((found) => finding({ ...found, tool: "", excerpt: inText.includes(found) ? "" : found.excerpt })),
    opinion(item.opinion),
    h("details", { "data-key": `${item.kind} ${item.name}`, open: inText.length < live.length }, h("summary", "Whole definition"), fields(item.fields, live)),
  );
}

async function oneServer(server, chosen) {
  const [listed, { total, tools, latest }, { servers }, { findings: found }] = await Promise.all([get("definitions", { server }), get("stats", { server }), get("servers"), get("findings", { server, everything: "1" })]);
  const definitions = listed.map((item) => ({ ...item, findings: item.findings.map((one) => withClosure(one, found)) }));
  const unresolved = found.filter(({ status }) => status === "open");
  const isFlagged = (item) => item.opinion?.verdict === "bad" || item.findings.some((one) => !one.dismissal);
  const summary = servers.find((one) => one.server_name === server);
  if (!summary && !definitions.length && !total.calls) return h(".card", empty("search", "There is no such server", `The log has nothing about a server named “${server}”.`));
  const open = summary?.open_findings ?? 0;
  const weight = (item) => 4 * (item.name === chosen) + 2 * isFlagged(item) + !!item.severity;
  const usage = tools.map((tool) => [
    h("a.row-link", { href: link("calls", "", { server, [CALL_METHODS.includes(tool.tool_name) ? "method" : "tool"]: tool.tool_name, counted: "1" }) }, tool.tool_name),
    count(tool.calls),
    percent(tool.errors, tool.calls),
    duration(tool.p50_ms),
    duration(tool.p99_ms),
  ]);
  const scope = total.calls < latest ? "in the whole log" : `of the latest ${latest} calls`;
  const flagged = definitions.filter(isFlagged).length;
  const listing = definitions.toSorted((one, other) => weight(other) - weight(one)).map((item) => definition(server, item, chosen));
  const concerns = unresolved.length > 0 && card("Open findings", null, h(".concerns", unresolved.map(concern)));
  if (definitions.some((item) => item.is_addon)) {
    return h("", header(server, "The skills, rules and settings that agents load from this folder."), h(".columns.wide-first", card("Files", null, listing), concerns));
  }
  return h(
    "",
    header(server, [h("a", { href: link("servers") }, "Servers"), " / what this server tells the model, and how it is used"], h("a.button", { href: link("calls", "", { server }) }, "Open in the timeline")),
    h(
      ".tiles",
      tile("Open findings", count(open), `${count(flagged)} of ${plural(definitions.length, "definition")} flagged`, { href: link("findings", "", { server }), tone: open ? "bad" : "" }),
      tile("Calls", count(summary?.calls ?? total.calls), "in the whole log", { href: link("calls", "", { server, counted: "1" }) }),
      tile("Error rate", percent(total.errors, total.calls), scope),
      tile("Median time", duration(total.p50_ms), `p99 ${duration(total.p99_ms)}`),
      tile("Traffic", size(total.bytes), scope),
    ),
    h(
      ".columns.wide-first",
      card(
        "Tools and prompts",
        null,
        definitions.length
          ? listing
          : empty("servers", "No listing has been recorded", "Tools appear once a client lists them through the recorder. Restart the client to make it ask."),
      ),
      h(
        "",
        concerns,
        card("Use", h("span.muted", scope), usage.length ? table(["Tool", ">Calls", ">Errors", ">p50", ">p99"], usage) : empty("timeline", "No calls yet", "They are counted here as they happen.")),
      ),
    ),
  );
}

export const servers = ({ id, params }, pulse) => (id ? oneServer(id, params.tool) : allServers(pulse));
