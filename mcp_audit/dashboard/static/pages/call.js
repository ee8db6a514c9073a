import { download, get } from "../api.js";
import { fill, h } from "../dom.js";
import { fields } from "../fields.js";
import { count, duration, fullTime, sentence, size, words } from "../format.js";
import { icon } from "../icons.js";
import { MAX_MATCHES } from "../matching.js";
import { action, badge, empty, facts, finding, outcomeOf, serverLink, toast } from "../parts.js";
import { link } from "../route.js";
import { TYPING_PAUSE } from "./filters.js";

const LAYOUT_FRAMES = 12;

export const titleOf = (row) => (row.kind === "opinion" ? "second opinion" : row.tool_name || row.method || row.kind);
export const flagBadge = (row, flag) => (row.dismissed ? badge("dismissed", `${words(flag)}, dismissed`) : badge(row.severity ?? "high", words(flag)));
const section = (title, body) => h("section", h("h3", title), body);

/** Text that is off screen has only an estimated height, so a match moves as the text around it is laid out. */
export async function reveal(match) {
  for (let frames = 0; match?.matches(".current") && frames < LAYOUT_FRAMES; frames++) {
    match.scrollIntoView({ block: "center" });
    await new Promise(requestAnimationFrame);
  }
}

function decision({ verdict, rule, reason, dry_run: isDryRun }) {
  return h(".finding", h(".line", badge(verdict), h("strong", `Rule ${rule ?? "unknown"}`), isDryRun && badge("dry run")), reason && h("p", reason));
}

function summary(call, pulse) {
  return [
    facts([
      ["Server", call.server_name && h("a", { href: serverLink(call.server_name, pulse) }, call.server_name)],
      ["Client", call.client_id && h("a", { href: link("calls", "", { client: call.client_id }) }, call.client_id)],
      ["Machine", call.machine],
      ["Session", h("a", { href: link("sessions", call.event_id, { on: call.machine }) }, call.session.slice(0, 8))],
      ["Subagent", call.subagent],
      ["Method", call.method],
      ["Recorded by", call.source],
      ["Duration", call.duration_ms !== null && duration(call.duration_ms)],
      ["Size", size(call.bytes)],
      ["Chain line", Number.isInteger(call.n) && count(call.n)],
      ["Also recorded as", call.twin && h("a", { href: link("calls", call.twin, { of: call.machine }) }, call.twin.slice(0, 8))],
      ["Time", fullTime(call.timestamp)],
    ]),
    call.remarks.map((remark, index) => h(`p.remark.${call.edited && !index ? "bad" : ""}`, remark)),
    call.prompt && section("Prompt", h("a.words.clamped", { href: link("calls", call.prompt.event_id, { of: call.machine }) }, call.prompt.text || `[${call.prompt.content ?? "no text"}]`)),
    call.findings.length > 0 && section("Findings", call.findings.slice(0, 100).map(finding)),
    call.decision && section("Decision", decision(call.decision)),
  ];
}

/** The panel beside the timeline. It is drawn again only when the call changes, so the reader keeps their place. */
export function callDrawer() {
  const drawer = h("aside.drawer", { "aria-label": "Call" });
  const close = h("a.tool.close", { "aria-label": "Close", title: "Close (Esc)" }, icon("close"));
  const input = h("input", { placeholder: "Find in this call", "aria-label": "Find in this call", oninput: onTyping, onkeydown });
  const [head, body, position, footer] = [h("header"), h(".body"), h("span.muted", { "aria-live": "polite" }), h("footer")];
  const stepper = (label, by) => h("button.button", { onclick: () => step(by) }, label);
  const finder = h(".finder", input, position, stepper("Previous", -1), stepper("Next", 1));
  const panel = h("", head, finder, body, footer);
  let [id, searched, loaded, isUncut, current, turn] = ["", "", "", false, 0, 0];
  let call, pulse, timer;

  const isCut = () => call.sections.some(({ fields: rows }) => rows.some(([, , , type]) => type === "omitted"));

  function onTyping() {
    clearTimeout(timer);
    timer = setTimeout(find, TYPING_PAUSE);
  }

  function onkeydown({ key, shiftKey }) {
    if (key === "Enter") step(shiftKey ? -1 : 1);
  }

  function step(by, scroll = true) {
    const marks = body.querySelectorAll(".match.first");
    body.querySelector(".match.current")?.classList.remove("current");
    current = (current + by + marks.length) % marks.length || 0;
    marks[current]?.classList.add("current");
    if (scroll) reveal(marks[current]);
    fill(position, input.value && (marks.length ? `${count(current + 1)} of ${count(marks.length)}${marks.length >= MAX_MATCHES ? "+" : ""}` : "No match"));
  }

  async function showAll() {
    const wanted = id;
    isUncut = true;
    try {
      const whole = await get("call", { id, on: call.machine, uncut: "1" });
      if (wanted !== id) return;
      call = whole;
      draw();
    } catch (error) {
      toast(error.message, "bad");
    }
  }

  async function find() {
    if (input.value && isCut()) await showAll();
    else draw();
    current = 0;
    step(0);
  }

  function draw() {
    const copyLink = () => navigator.clipboard.writeText(`${location.origin}/${link("calls", call.event_id, { of: call.machine })}`).then(() => "Link copied");
    const save = () => download("call", { id: call.event_id, on: call.machine, whole: "1" }, "call.json");
    const flags = call.policy_flags.map((flag) => flagBadge(call, flag));
    const { scrollTop } = body;
    fill(head, h("h2", titleOf(call)), outcomeOf(call), flags, close);
    fill(body, summary(call, pulse), call.sections.map(({ title, fields: rows }) => section(title, fields(rows, call.findings, { query: input.value, showAll }))));
    fill(footer, h("code.muted", call.event_id), action("", "Copy link", copyLink), action("", "Download JSON", save));
    if (!panel.parentNode) fill(drawer, panel);
    body.scrollTop = scrollTop;
    step(0, false);
  }

  async function update(route, newPulse) {
    const mine = ++turn;
    const { text = "" } = route.params;
    pulse = newPulse;
    close.href = link("calls", "", route.params);
    const fresh = route.id && (await get("call", { id: route.id, on: route.of ?? route.params.on }).catch((error) => error));
    if (mine !== turn || (fresh.status === 0 && route.id === id)) return;
    const [isNew, isChanged] = [route.id !== id || text !== searched, JSON.stringify(fresh) !== loaded];
    [id, searched, loaded] = [route.id, text, JSON.stringify(fresh)];
    if (!fresh) fill(drawer);
    else if (fresh instanceof Error) fill(drawer, h("", h("header", h("h2", "Call"), close), empty("search", "That call cannot be shown", sentence(fresh.message))));
    else if (isNew) {
      [call, isUncut, input.value, body.scrollTop] = [fresh, false, text, 0];
      await find();
    } else if (isChanged) {
      call = fresh;
      await (isUncut ? showAll() : draw());
    }
  }

  return Object.assign(drawer, { update });
}
