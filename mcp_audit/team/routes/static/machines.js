import { get, post } from "/static/api.js";
import { h } from "/static/dom.js";
import { count, sentence, words } from "/static/format.js";
import { action, badge, card, empty, header, table, tile, when } from "/static/parts.js";
import { link } from "/static/route.js";

const span = ([first, last]) => (first === last ? count(first) : `${count(first)}–${count(last)}`);
const state = (machine) => h(".line", badge(machine.chain, machine.chain === "silent" ? "not heard yet" : machine.chain), machine.revoked && badge("", "token revoked"));

function breaks(machine) {
  const acknowledge = () => post(`machines/${encodeURIComponent(machine.name)}/acknowledge`, { until: machine.breaks.at(-1).at }).then(() => `Acknowledged the breaks on ${machine.name}`);
  return card(
    `The chain of ${machine.name} is broken`,
    action("", "Acknowledge", acknowledge, { "data-key": `acknowledge ${machine.name}` }),
    h(
      ".body",
      machine.breaks.map((found) =>
        h(
          ".finding.bad",
          h(".line", h("strong", sentence(words(found.rule))), h("code.muted", found.log), h("span.muted.push", when(found.at))),
          h("p", found.why, " ", h("a", { href: link("calls", found.event_id, { machine: machine.name, everything: "1" }) }, "Open the line")),
        ),
      ),
    ),
  );
}

function logs(machine) {
  const copy = (log) => () => navigator.clipboard.writeText(`mcp-audit verify --head ${log.head}`).then(() => `Copied; run it on ${machine.name}`);
  const rows = machine.logs.map((log) => [
    h("code", log.log_id),
    span([log.first, log.last]),
    log.missing.length ? h("span.wrap", log.missing.map(span).join(", ")) : h("span.muted", "none"),
    h("code.muted", { title: log.head }, `${log.head.slice(0, 16)}…`),
    h("span.muted", when(log.last_at)),
    action("", "Copy the check", copy(log), { "data-key": `copy ${log.log_id}` }),
  ]);
  const unchained = "Filtered feeds and the Go tool's have no chain to follow. Send the whole log to have it checked.";
  return card(
    "Logs",
    rows.length > 0 && h("span.muted", "To check a machine's own copy against the head held here, run the copied command there."),
    rows.length ? table(["Log", "Lines", "Missing", "Head", ">Last heard", ">"], rows) : empty("chain", "No chained line has arrived", unchained),
  );
}

function oneMachine(machine) {
  return h(
    "",
    header(machine.name, [h("a", { href: link("machines") }, "Machines"), " / what has arrived from this one"], h(".line", state(machine), h("a.button", { href: link("calls", "", { machine: machine.name }) }, "Open in the timeline"))),
    h(
      ".tiles",
      tile("Events", count(machine.events), machine.last_at ? ["last heard ", when(machine.last_at)] : "none yet"),
      tile("Unchained", count(machine.unchained), "from a filtered feed or the Go tool"),
      tile("Cut to size", count(machine.stubs), "whole only on the machine"),
    ),
    machine.breaks.length > 0 && breaks(machine),
    logs(machine),
  );
}

export async function machines({ id, params }, pulse) {
  const all = (await get("machines")).machines;
  if (id) {
    const machine = all.find(({ name }) => name === id);
    return machine ? oneMachine(machine) : empty("search", "There is no such machine", "Choose one under Machines.");
  }
  const shown = all.filter(({ name }) => !params.machine || name === params.machine);
  const rows = shown.map((machine) => [
    h("a.row-link", { href: link("machines", machine.name), "data-row": true }, machine.name),
    state(machine),
    count(machine.logs.length),
    count(machine.events),
    count(machine.unchained),
    h("span.muted", machine.last_at ? when(machine.last_at) : "never"),
  ]);
  const signOut = action("", `Sign out ${pulse.user}`, () => post("sign-out").then(() => ""));
  const advice = "Make a token for each machine, and give it to that machine's hosted sink.";
  return h(
    "",
    header("Machines", "Each log's chain is followed as it arrives, so rewriting a log on its machine shows here.", signOut),
    shown.filter((machine) => machine.breaks.length).map(breaks),
    h(".card", rows.length ? table(["Machine", "Chain", ">Logs", ">Events", ">Unchained", ">Last heard"], rows) : empty("chain", "No machine has a token yet", advice, "mcp-audit tokens create NAME --role agent")),
  );
}
