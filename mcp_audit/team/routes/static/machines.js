import { get, post } from "/static/api.js";
import { askReason } from "/static/dialogs.js";
import { h } from "/static/dom.js";
import { count, plural, sentence, words } from "/static/format.js";
import { action, badge, card, empty, header, JOINING, submitOnEnter, table, tile, when } from "/static/parts.js";
import { link } from "/static/route.js";

const span = ([first, last]) => (first === last ? count(first) : `${count(first)}–${count(last)}`);

/** Acknowledging a silence closes its finding, but the machine is silent until it sends again. */
const isStillSilent = (machine) => machine.chain !== "broken" && machine.closed.some((found) => found.rule === "machine_silent" && found.closed_by && found.at > machine.last_at);

function chainBadge(machine) {
  if (machine.has_left && machine.chain !== "broken") return badge("medium", "left the team");
  if (machine.chain === "silent") return machine.last_at ? badge("medium", "silent") : badge("", "not heard yet");
  return isStillSilent(machine) ? badge("medium", "silent, acknowledged") : badge(machine.chain);
}

function state(machine) {
  const acknowledged = machine.closed.filter((found) => found.is_break && (found.closed_by || !found.reason)).length;
  // Silence and leaving have their own badge.
  const notices = new Set(machine.breaks.filter((found) => !found.is_break && !found.rule.startsWith("machine_")).map((found) => words(found.rule)));
  return h(".line.badges", chainBadge(machine), [...notices].map((notice) => badge("medium", notice)), acknowledged > 0 && badge("medium", `${count(acknowledged)} acknowledged`), machine.sends_no_content && badge("", "sends no content"), machine.revoked && badge("", "token revoked"), machine.retired && badge("retired"));
}

function retiring({ name, retired }) {
  const path = `machines/${encodeURIComponent(name)}`;
  if (retired) return action("", "Bring back", () => post(`${path}/bring-back`).then(() => `${name} is back in use`), { "data-key": "bring back" });
  const retire = (reason) => post(`${path}/retire`, { reason }).then(() => `Retired ${name}`);
  const advice = "It leaves the fleet, and its silence raises nothing. Its records and its token stay, and it comes back if it sends again.";
  return h("button.button", { type: "button", "data-key": "retire", onclick: () => askReason(`Retire ${name}?`, advice, "Retire", retire) }, "Retire");
}

function retiredRow({ name, retired }) {
  return [h("a.row-link", { href: link("machines", name), "data-row": true }, name), retired.by, h("span.wrap", retired.reason), h("span.muted", when(retired.at))];
}

function finding(machine, found, tone, ...more) {
  const line = found.event_id && h("a", { href: link("calls", found.event_id, { on: machine.name, everything: "1" }) }, "Open the line");
  return h(`.finding.${tone}`, h(".line", h("strong", sentence(words(found.rule))), found.log && h("code.muted", found.log), h("span.muted.push", when(found.at))), h("p", found.why, " ", line), more);
}

function breaks(machine) {
  const { name } = machine;
  const reason = h("input", { placeholder: "Why this is in order (kept with your name)", "aria-label": `Reason for ${name}`, maxlength: 1000, "data-key": `reason ${name}` });
  const until = machine.breaks.at(-1).at;
  const send = () => post(`machines/${encodeURIComponent(name)}/acknowledge`, { until, reason: reason.value }).then(() => `Acknowledged the findings on ${name}`);
  const acknowledge = action("", "Acknowledge", send, { "data-key": `acknowledge ${name} ${until}` });
  return card(
    machine.chain === "broken" ? `The chain of ${name} is broken` : machine.chain === "silent" ? `${name} has gone silent` : `Findings on ${name}`,
    null,
    h(".body", machine.breaks.map((found) => finding(machine, found, found.is_break ? "bad" : "warn"))),
    h("fieldset.answer", submitOnEnter(reason, acknowledge), acknowledge),
  );
}

function closed(machine) {
  // An earlier release recorded neither a name nor a reason.
  const how = (found) => (found.closed_by ? `Acknowledged by ${found.closed_by}` : found.reason ? "Closed by itself" : "Acknowledged");
  const review = (found) => h("p", h("strong", how(found)), " ", when(found.closed_at), ": ", found.reason || h("span.muted", "no reason was given"));
  return card("Closed findings", null, h(".body", machine.closed.map((found) => finding(machine, found, "plain", review(found)))));
}

function ownCheck(machine) {
  const { check } = machine;
  const isStale = machine.has_left || machine.chain === "silent" || isStillSilent(machine);
  if (!check) return h("span.muted", "never");
  return h(".line.badges", check.failure ? badge("broken", "failed") : isStale ? badge("", "last passed") : badge("ok", "passed"), h("span.muted", when(check.received_at)));
}

function signatures({ key }) {
  if (!key) return h("span.muted", "not enrolled");
  return h("span.muted", key.verified_at ? when(key.verified_at) : "none yet");
}

function checked(machine) {
  const { check, key, logs } = machine;
  const said = (...parts) => h("span.wrap", parts);
  const stored = check
    ? said(`${plural(check.lines, "line")} in ${plural(check.files, "file")}, ${check.has_key ? "with" : "without"} signatures. `, check.failure ? `${check.problems.join("; ")}.` : "This is the machine's own word.")
    : said("No result has arrived, so an edit to a line that was already sent may not show. Run ", h("code", "mcp-audit ship"), " there, with a current release.");
  const signed = key
    ? said("Against the key ", h("code", key.key_id), ", enrolled ", when(key.enrolled_at), ".", logs[0]?.signed > 0 && ` The latest log is signed up to line ${count(logs[0].signed)}.`)
    : said("Not checked, since the machine has enrolled no key. ", h("code", "mcp-audit join"), " does that.");
  const rows = [
    ["The chain, as it arrives", "this server", said(logs.length ? "Each line's hash, and that it follows the line before." : "Not checked, since no chained line has arrived."), h("span.muted", logs.length ? when(logs[0].last_at) : "never")],
    ["Signatures", "this server", signed, signatures(machine)],
    ["The log on the machine", "the machine", stored, ownCheck(machine)],
  ];
  return card("What was checked", null, table(["What", "By", "Detail", ">When"], rows));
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
  const unchained = "A filtered sink and version 0.1.0 send no chain to follow. Send the whole log to have it checked.";
  return card(
    "Logs",
    rows.length > 0 && h("span.muted", "To check a machine's own copy against the head held here, run the copied command there."),
    rows.length ? table(["Log", "Lines", "Missing", "Head", ">Last heard", ">"], rows) : empty("chain", "No chained line has arrived", unchained),
  );
}

// What the machine last said about the team's policy; `member` is missing if it never joined.
function policyBadge(member) {
  if (!member) return h("span.muted", "not joined");
  if (member.state === "left") return h("span.muted", "none since it left");
  return h(".line.badges", member.version ? h("code", member.version) : h("span.muted", "none"), member.state === "outdated" && badge("partial", "outdated"), member.early_taps.length > 0 && badge("partial", "not in every tap"));
}

function policyCard(member, served) {
  const offered = served ? ["The server hands out version ", h("code", served), "."] : "The server hands out no policy.";
  const early = member?.early_taps.length > 0 && h("p", `These servers' taps began before the machine joined, so they lack the policy, and their end has not arrived: ${member.early_taps.join(", ")}.`);
  return card("The team's policy", h("span.muted", member && ["last said ", when(member.at)]), h(".body", policyBadge(member), member?.problem && h("p", member.problem), early, h("p.muted", offered)));
}

function oneMachine(machine, policy) {
  return h(
    "",
    header(machine.name, [h("a", { href: link("machines") }, "Machines"), " / what has arrived from this one"], h(".line.badges", state(machine), retiring(machine), h("a.button", { href: link("calls", "", { on: machine.name }) }, "Open in the timeline"))),
    h(
      ".tiles",
      tile("Events", count(machine.events), machine.last_at ? ["last heard ", when(machine.last_at)] : "none yet"),
      tile("Unchained", count(machine.unchained), "from a filtered sink or version 0.1.0"),
      tile("Stubs", count(machine.stubs), "cut or emptied, so they cannot prove their hash"),
    ),
    machine.breaks.length > 0 && breaks(machine),
    checked(machine),
    policyCard(policy.members.get(machine.name), policy.version),
    logs(machine),
    machine.closed.length > 0 && closed(machine),
  );
}

export async function machines({ id, params }) {
  const [{ machines: all }, served] = await Promise.all([get("machines"), get("policy")]);
  const policy = { version: served.version, members: new Map(Object.entries(served.machines)) };
  if (id) {
    const machine = all.find(({ name }) => name === id);
    return machine ? oneMachine(machine, policy) : empty("search", "There is no such machine", "Choose one under Machines.");
  }
  // What is broken shows whichever machine is chosen.
  const shown = all.filter((machine) => !params.machine || machine.name === params.machine || machine.breaks.length);
  const retired = shown.filter((machine) => machine.retired);
  const rows = shown.filter((machine) => !machine.retired).map((machine) => [
    h("a.row-link", { href: link("machines", machine.name), "data-row": true }, machine.name),
    state(machine),
    ownCheck(machine),
    signatures(machine),
    policyBadge(policy.members.get(machine.name)),
    count(machine.logs.length),
    count(machine.events),
    count(machine.unchained),
    h("span.muted", machine.last_at ? when(machine.last_at) : "never"),
  ]);
  const advice = "Make a token for each machine here, and join with it there.";
  return h(
    "",
    header("Machines", "Each log's chain is followed as it arrives, and each machine verifies its own log daily. Open a machine to see what was checked."),
    shown.filter((machine) => machine.breaks.length).map(breaks),
    h(".card.machines", rows.length ? table(["Machine", "Chain", "Verified on the machine", "Last signature", "Policy", ">Logs", ">Events", ">Unchained", ">Last heard"], rows) : empty("chain", retired.length ? "No machine is in use" : "No machine has a token yet", advice, ...JOINING)),
    retired.length > 0 && card("Retired", h("span.muted", "One that sends again comes back."), table(["Machine", "By", "Reason", ">When"], retired.map(retiredRow))),
  );
}
