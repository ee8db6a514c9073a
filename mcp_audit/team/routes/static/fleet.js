import { get, post } from "/static/api.js";
import { askReason } from "/static/dialogs.js";
import { diff } from "/static/diff.js";
import { h } from "/static/dom.js";
import { fields } from "/static/fields.js";
import { brief, count, plural } from "/static/format.js";
import { action, badge, card, empty, header, nothingRecorded, table, tile, when } from "/static/parts.js";
import { link } from "/static/route.js";

const NAMED = 4;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const latest = (machines) => machines.map((machine) => machine.last_at).sort().at(-1);
const differences = (number) => `${plural(number, "definition")} differ${number === 1 ? "s" : ""}`;

function names(machines) {
  const more = machines.length - NAMED;
  return h("span.wrap", { title: machines.join(", ") }, machines.slice(0, NAMED).join(", "), more > 0 && ` and ${count(more)} more`);
}

const counted = (machines) => (machines.length === 1 ? brief(machines[0]) : plural(machines.length, "machine"));

const timelineButton = (server) => h("a.button", { href: link("calls", "", { server }) }, "Open in the timeline");

function agreement(server) {
  if (server.differing) return badge("changed", differences(server.differing));
  if (server.explained) return badge("", `${plural(server.explained, "difference")} explained`);
  if (server.compared < 2) return badge("", "nothing to compare");
  return server.compared < server.machines.length ? badge("", `same on ${count(server.compared)} of ${count(server.machines.length)}`) : badge("ok", "same everywhere");
}

async function allServers(pulse) {
  const { servers } = await get("fleet");
  const rows = servers.map((server) => [
    h("a.row-link", { href: link("fleet", "", { server: server.name }), "data-row": true }, server.name),
    agreement(server),
    names(server.machines.map(({ name }) => name)),
    server.tools ? count(server.tools) : h("span.muted", "–"),
    count(sum(server.machines.map(({ calls }) => calls))),
    h("span.muted", when(latest(server.machines))),
  ]);
  const machines = new Set(servers.flatMap((server) => server.machines.map(({ name }) => name)));
  const split = servers.filter((server) => server.differing).length;
  return h(
    "",
    header("Fleet", "Which servers run where, and whether each tells every machine the same."),
    rows.length > 0 &&
      h(
        ".tiles",
        tile("Servers", count(servers.length), `on ${plural(machines.size, "machine")}`),
        tile("Tools", count(sum(servers.map(({ tools }) => tools))), "in their latest listings"),
        tile("Servers that differ", count(split), "from one machine to another", { tone: split ? "warn" : "" }),
      ),
    h(".card", rows.length ? table(["Server", "Definitions", "Runs on", ">Tools", ">Calls", ">Last heard"], rows) : nothingRecorded(pulse)),
  );
}

/** The reason is asked for in a dialog, which outlasts a redrawing of the page. */
function verdict(server, item) {
  const named = { server: server.name, kind: item.kind, name: item.name };
  const key = { "data-key": `close ${item.kind} ${item.name}` };
  if (item.explanation) return action(".push", "Reopen", () => post("fleet/reopen", named).then(() => `Reopened ${item.name}`), key);
  const close = (reason) => post("fleet/explain", { ...named, signature: item.signature, reason }).then(() => `Closed the difference in ${item.name}`);
  return h("button.button.push", { type: "button", onclick: () => askReason(`Why does ${item.name} differ?`, "It stays closed until it changes again.", "Close the difference", close), ...key }, "Explain");
}

function difference(server, item) {
  const [usual, ...others] = item.variants;
  const reply = (variant) => h("a", { href: link("calls", variant.event_id, { on: variant.machines[0], everything: "1" }) }, "the reply");
  const side = (variant) => [names(variant.machines), " · ", reply(variant)];
  return h(
    "article.definition",
    { "data-row": true, "data-key": `difference ${item.kind} ${item.name} ${item.signature}`, tabindex: -1 },
    h(
      ".line",
      h("h3", item.name),
      item.kind !== "tool" && item.kind !== item.name && badge(item.kind),
      others.length > 0 && badge("high", `${item.variants.length} versions`),
      item.absent.length > 0 && badge("changed", "not offered to all"),
      verdict(server, item),
    ),
    item.explanation && h("p", h("span.muted", `Explained by ${item.explanation.by}, `, when(item.explanation.at), ": "), item.explanation.reason),
    item.absent.length > 0 && h("p.muted", "Listed for ", names(item.variants.flatMap(({ machines }) => machines)), ", but not for ", names(item.absent), "."),
    others.map((other) => (other.diff ? diff(other.diff, side(usual), side(other)) : h("p.muted", "Another version is on ", side(other)))),
    usual.fields && h("details", { "data-key": `${item.kind} ${item.name}`, open: !others.length }, h("summary", `Whole definition on ${usual.machines[0]}`), fields(usual.fields)),
  );
}

function toolRows(server) {
  const listed = new Map(server.items.filter(({ kind }) => kind === "tool").map((item) => [item.name, item]));
  const used = new Map(Object.entries(server.calls_by_tool));
  return [...new Set([...listed.keys(), ...used.keys()])].sort().map((tool) => [
    h("a.row-link", { href: link("calls", "", { server: server.name, tool }) }, tool),
    listed.has(tool) ? counted(listed.get(tool).variants.flatMap(({ machines }) => machines)) : h("span.muted", "not listed"),
    used.has(tool) ? counted(Object.keys(used.get(tool))) : h("span.muted", "–"),
    count(sum(Object.values(used.get(tool) ?? {}))),
  ]);
}

/** Other pages link here with any server's name, such as that of an agent's own tools. */
function notCompared(name) {
  const advice = "No machine in use has reported an MCP server of this name. Its calls, if any, are in the timeline.";
  return h("", header(name, h("a", { href: link("fleet") }, "Fleet"), timelineButton(name)), h(".card", empty("servers", "Nothing to compare", advice)));
}

async function oneServer(name) {
  const server = await get("fleet/server", { name }).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (!server) return notCompared(name);
  const differing = server.items.filter((item) => item.differs && !item.explanation);
  const explained = server.items.filter((item) => item.explanation);
  const machines = server.machines.map((machine) => [
    h("a.row-link", { href: link("calls", "", { server: name, on: machine.name }), title: machine.name }, brief(machine.name)),
    h("code.muted", machine.version ?? "–"),
    count(machine.calls),
    h("span.muted", when(machine.last_at)),
  ]);
  const tools = toolRows(server);
  const advice = "Another release or other options can explain a difference. If they do not, the server is singling a machine out.";
  return h(
    "",
    header(name, [h("a", { href: link("fleet") }, "Fleet"), " / what this server tells each machine"], h(".line", agreement(server), timelineButton(name))),
    server.without_content.length > 0 && h(".card", h(".body", h("p.muted", "Not compared: ", names(server.without_content), ". With ", h("code", "content: false"), ", a machine sends no definitions."))),
    differing.length > 0 && card("Differences", h("span.muted", advice), differing.map((item) => difference(server, item))),
    explained.length > 0 && card("Explained", h("span.muted", "Each opens again if it changes."), explained.map((item) => difference(server, item))),
    h(
      ".columns",
      card("Tools", null, tools.length ? table(["Tool", "Offered to", "Called from", ">Calls"], tools) : empty("servers", "No listing has arrived", "Tools appear once a client lists them through a recorder that sends here.")),
      card("Machines", null, table(["Machine", "Server's version", ">Calls", ">Last heard"], machines)),
    ),
  );
}

export const fleet = ({ params }, pulse) => (params.server ? oneServer(params.server) : allServers(pulse));
