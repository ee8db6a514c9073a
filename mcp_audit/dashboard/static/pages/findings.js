import { get, post } from "../api.js";
import { h } from "../dom.js";
import { brief, count, plural, sentence, words } from "../format.js";
import { action, badge, card, empty, facts, finding, header, opinion, serverLink, table, when } from "../parts.js";
import { link } from "../route.js";

const CHOICES = { Open: "", All: "1" };
const TITLES = ["Severity", "Finding", "Where", "Evidence", "Status", ">Seen", ">Last"];

export const countOf = (bySeverity) => Object.values(bySeverity).reduce((sum, number) => sum + number, 0);
const findingLink = (item) => link("findings", item.id, { on: item.machine });

const isAboutCall = (item) => item.place === "flow" || item.place === "action";

/** A finding's excerpt, or for the team server's own findings what happened. */
function gistOf(item) {
  if (!item.place) return h("span.sentence", item.why);
  return h(isAboutCall(item) ? "span.sentence" : "code.muted.clip", item.excerpt || item.why);
}

function placeOf(item) {
  return [brief(item.machine), item.server, item.tool || (item.place === "instructions" && "instructions")].filter(Boolean).join(" / ");
}

/** A finding in a card beside other things. */
export function concern(item) {
  return h(
    "a.concern",
    { href: findingLink(item), "data-row": true, title: item.why },
    h(".line", badge(item.severity), h("strong", placeOf(item)), h("span.muted.push", when(item.last_seen))),
    h(".rules", sentence(words(item.rule))),
    h(".muted", gistOf(item)),
  );
}

function findingRow(item) {
  return [
    badge(item.severity),
    h("a.row-link", { href: findingLink(item), "data-row": true }, sentence(words(item.rule))),
    h("span.wrap", placeOf(item)),
    gistOf(item),
    badge(item.status),
    count(item.count),
    h("span.muted", item.arrived_at ? ["arrived ", when(item.arrived_at)] : when(item.last_seen)),
  ];
}

async function list({ everything = "", server = "" }) {
  const { findings: found, total: matching } = await get("findings", { everything, server });
  const choice = ([name, value]) => h("a", { href: link("findings", "", { everything: value, server }), "aria-current": !value === !everything && "true" }, name);
  const shown = matching > found.length ? `, of which the first ${count(found.length)} are shown` : "";
  const order = everything ? "The open ones come first, then the gravest" : "The gravest come first";
  const summary = `${plural(matching, everything ? "finding" : "open finding")}${server && ` on ${server}`}${shown}. ${order}, and repeats are folded.`;
  const nothing = empty("check", everything ? "No findings" : "No open findings", "A poisoned definition, an injected result, a flow of data or a changed tool would appear here.");
  return h("", header("Findings", summary, h(".segmented", Object.entries(CHOICES).map(choice))), h(".card.findings", found.length ? table(TITLES, found.map(findingRow)) : nothing));
}

function evidence(item, seen) {
  const eventLink = (id, label) => h("a", { href: link("calls", id, { everything: "1", on: item.machine }) }, label);
  const source = (match) => match.source_event_id && h("p", match.order ? "The order came from " : "It came from ", eventLink(String(match.source_event_id), `${match.source_server} / ${match.source_tool}`), ".");
  return h(
    ".body",
    h(".line", h("span.muted", isAboutCall(item) ? "Seen " : "Last seen ", when(seen.last_seen)), seen.dismissed && badge("dismissed"), seen.event_id && h(".line.push", eventLink(seen.event_id, "Open the event"), "·", h("a", { href: link("sessions", seen.event_id, { on: item.machine }) }, "Open the session"))),
    seen.matches.map((match) => [finding({ ...match, tool: "", dismissal: "", resolution: "" }), source(match)]),
    !seen.matches.length && h("p.muted", "Its line is no longer in the log, or is not what was indexed."),
  );
}

function detail(item, pulse) {
  const { review, owner_note: note } = item;
  const earlier = item.evidence_count - item.evidence.length;
  const about = facts([
    ["What", isAboutCall(item) && item.excerpt],
    ["Id", h("code", item.id)],
    ["Machine", item.machine],
    ["Server", item.server && h("a", { href: serverLink(item.server, pulse) }, item.server)],
    ["Tool", item.tool],
    ["Seen", plural(item.count, "time")],
    ["First seen", when(item.first_seen)],
    ["Last seen", when(item.last_seen)],
    ["Arrived", item.arrived_at && when(item.arrived_at)],
    ["Last review", review && [review.by, ", ", when(review.at)]],
    ["Reason", review?.reason],
    ["Owner's note", note && [`Marked ${note.status} on the machine, `, when(note.at), note.reason && `: ${note.reason}`]],
  ]);
  // A break in a machine's chain is the team server's own finding, and no line holds it.
  const proof = item.place ? item.evidence.map((seen) => evidence(item, seen)) : h(".body", finding(item));
  const advice = h(
    ".body",
    h("p", item.next_step),
    !item.place && h("a", { href: link("machines", item.machine) }, "Open the machine"),
    item.place === "change" && item.status === "open" && !pulse.team && h("a", { href: link("changes", "", { server: item.server, name: item.tool }) }, "Review the change"),
    pulse.team && item.commands.filter((line) => line.startsWith("mcp-audit pins")).map((line) => h("code", line)),
  );
  return h(
    ".finding-page",
    header(sentence(words(item.rule)), [h("a", { href: link("findings") }, "Findings"), ` / ${placeOf(item)}`], h(".line", badge(item.severity), badge(item.status))),
    h(".card", h(".body", about)),
    card("Evidence", earlier > 0 && h("span.muted", `and ${count(earlier)} earlier`), proof, item.opinion && h(".body", opinion(item.opinion))),
    card("Next step", null, advice, item.status !== "silenced" && (item.place || item.status === "open") && reviewForm(item)),
  );
}

function reviewForm(item) {
  const isOpen = item.status === "open";
  const reason = h("input", { placeholder: isOpen ? `Reason (it is logged${item.place ? "; a dismissal needs one" : ", and is needed"})` : "Reason (optional; it is logged)", "aria-label": "Reason", maxlength: 1000, "data-key": `reason ${item.status}` });
  const send = (name, done) => async () => {
    await post(`findings/${item.id}/${name}`, { reason: reason.value, machine: item.machine, evidence: item.newest_evidence });
    return `${done} ${words(item.rule)} on ${placeOf(item)}`;
  };
  const button = (selector, name, done) => action(selector, sentence(name), send(name, done), { "data-key": `${name} ${item.newest_evidence}` });
  return h("fieldset.answer", reason, isOpen ? [item.place && button("", "dismiss", "Dismissed"), button(".primary", "resolve", "Resolved")] : button("", "reopen", "Reopened"));
}

export async function findings({ id, params }, pulse) {
  if (!id) return list(params);
  let { on } = params;
  if (pulse.team && !on) {
    const { findings: copies } = await get("findings", { id });
    on = (copies.length === 1 ? copies[0] : copies.find(({ machine }) => machine === params.machine))?.machine;
    const where = [h("a", { href: link("findings") }, "Findings"), ` / on ${plural(copies.length, "machine")}`];
    if (!on) return h("", header(sentence(words(copies[0].rule)), where), h(".card.findings", table(TITLES, copies.map(findingRow))));
  }
  const [item, judged] = await Promise.all([get("finding", { id, on }), !pulse.team && get("opinion", { id })]);
  return detail({ ...item, opinion: judged }, pulse);
}
