// The sentences and the picture come from the server, which makes the same ones for `mcp-audit report`.

import { download, get } from "../api.js";
import { h, svg } from "../dom.js";
import { brief, count, duration, fullTime, plural, time } from "../format.js";
import { action, badge, card, empty, facts, finding, header, nothingRecorded, pager, table } from "../parts.js";
import { link } from "../route.js";
import { changesCard, courseCard, folded } from "./work.js";

const CHOICES = { All: "", Flagged: "1" };
const SLOW_MS = 1000;

const lasted = (session) => duration(Date.parse(session.ended) - Date.parse(session.started));
const nameOf = (call) => [call.server_name, call.tool_name].filter(Boolean).join("/");

function sessionRow(session, pulse, has) {
  return [
    h("a.row-link", { href: link("sessions", session.id, { on: session.machine }), "data-row": true, title: fullTime(session.started) }, time(session.started)),
    session.flagged > session.dismissed ? badge("high", `${count(session.flagged - session.dismissed)} flagged`) : session.dismissed > 0 && badge("dismissed", `${count(session.dismissed)} dismissed`),
    ...(pulse.team ? [h("span.wrap", { title: session.machine }, brief(session.machine))] : []),
    h("span.clip", session.client_id),
    has.prompts ? h("span.clip.first-prompt", session.first_prompt ?? h("span.muted", session.servers.join(", "))) : h("span.clip", session.servers.join(", ")),
    session.cwd && h("code.muted.clip", { title: session.cwd }, has.prompts ? session.cwd.split(/[\\/]/).at(-1) : session.cwd),
    count(session.calls),
    ...(has.usage ? [[session.tokens && count(session.tokens), session.cost_usd !== null && h("span.muted", ` $${session.cost_usd.toFixed(2)}`)]] : []),
    h("span.muted", lasted(session)),
  ];
}

function list({ sessions: found, more }, params, pulse) {
  const choice = ([name, flagged]) => h("a", { href: link("sessions", "", { ...params, flagged, page: "" }), "aria-current": !flagged === !params.flagged && "true" }, name);
  const pages = pager(Number(params.page || 1), more, (page) => link("sessions", "", { ...params, page }));
  const has = { prompts: found.some((session) => session.first_prompt), usage: found.some((session) => session.usage.length) };
  const titles = ["Started", "Flagged", pulse.team && "Machine", "Agent", has.prompts ? "First prompt" : "Servers", "Folder", ">Calls", has.usage && ">Tokens", ">Lasted"].filter(Boolean);
  const nothing = pulse.entries ? empty("search", "No session matches", "A session appears here once an agent has connected to a server or made a call.") : nothingRecorded(pulse);
  const rows = found.map((session) => sessionRow(session, pulse, has));
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link("sessions", "", { ...params, page: "", text: event.target.elements.text.value.trim() });
  };
  const search = h("form", { onsubmit }, h("input", { type: "search", name: "text", value: params.text, placeholder: "Search prompts and calls", "aria-label": "Search prompts and calls", "data-key": "search" }));
  return h("", header("Sessions", "A session is one agent's work, on all its servers.", h(".session-search", search, h(".segmented", Object.entries(CHOICES).map(choice)))), h(".card.sessions", rows.length ? table(titles, rows) : nothing, pages && h("footer", pages)));
}

function detail(page, pulse) {
  const { story, narrative, picture, sent, other_servers: otherServers, lists } = page;
  const { machine } = story;
  const callHref = (id) => link("calls", id, { session: story.id, on: machine });
  const callLink = (call, label = nameOf(call)) => h("a", { href: callHref(call.event_id) }, label);
  const phrase = ({ text, quoted, call }) => (call ? h("a", { href: callHref(call) }, h("code.quoted", text)) : quoted ? h("code.quoted", text) : text);
  const section = (key, title, items) => items.length > 0 && card(title, null, h(`.body.${key}`, folded(key, items, story.left_out[key])));

  function draw({ tag, attributes, text, children, call }) {
    // A string would become several nodes if it spelled out an invisible character, and SVG draws only one kind.
    const shape = svg(tag, attributes, text && document.createTextNode(text), children.map(draw));
    return call ? svg("a", { href: callHref(call) }, shape) : shape;
  }

  const found = (item) =>
    h(
      "",
      finding({ ...item, tool: nameOf(item.first) }),
      h(".line.links", callLink(item.first, "Open the call"), item.id && h("a", { href: link("findings", item.id, { on: machine }) }, "Open the finding"), item.calls > 1 && h("span.muted", plural(item.calls, "time"))),
    );
  const secret = ({ secret: { title }, fate, advice }) =>
    h(`.finding.${fate === "seen" ? "warn" : "bad"}`, h(".line", badge(fate === "seen" ? "medium" : "high", fate), h("strong", title)), h("p", advice.map(phrase)));
  const destination = ({ sent: place, what, count: calls }) =>
    h(`.finding${place.flagged ? ".bad" : ""}`, h(".line", callLink(place.first, h("strong", place.label)), place.flagged && badge("high", "flagged")), h("p", what.map(phrase), ` (${calls})`));
  const touched = (item) =>
    h(
      ".line",
      callLink(item.first, h("code", item.name)),
      item.denied > 0 && badge("denied", `${count(item.denied)} denied`),
      item.held > 0 && badge("pending", `${count(item.held)} held for approval`),
      item.failed > 0 && badge("tool_error", `${count(item.failed)} failed`),
      item.flagged && !item.denied && badge("high", "flagged"),
      h("span.muted.push", plural(item.calls, "call")),
    );
  const gap = (item) => h("p", item.text, " ", h("a", { href: link("calls", item.first.event_id, { session: story.id, on: machine, everything: "1" }) }, plural(item.count, "time")));

  const isImported = story.sources.join() === "import"; // a transcript names no user or machine
  const about = facts([["Started", fullTime(story.started)], ["Lasted", lasted(story)], [isImported ? "Imported by" : "User", story.user], [isImported ? "Imported on" : "Machine", machine || story.host], ["Recorded by", story.sources.join(", ")]]);
  const told = card("What happened", null, h(".body.narrative", h(`h3.${narrative.tone}`, narrative.headline), [...narrative.paragraphs, ...page.about_agent].map((phrases) => h("p", phrases.map(phrase))), about));
  const legend = `Solid arrows raised an alarm; dashed ones did not${story.dismissed ? ", or it was dismissed" : ""}.${picture?.left_out ? ` Not drawn: ${plural(picture.left_out, "more flow")}.` : ""}`;
  const moved = picture && card("How data moved", null, h(".body", h(".scroller.picture", draw(picture.svg)), h("p.muted", legend)));
  // The id is the agent's to choose, so only a plain one goes into a file's name.
  const id = /^\w[\w.-]*$/.test(story.id) ? story.id : "session";
  const save = () => download("report", { id: story.id, on: machine }, `report-${id}.zip`);
  const contents = `One page for a colleague who has no mcp-audit, with a signed receipt and ${pulse.team ? "the server's" : "your"} public key`;
  const report = action("", "Download the report", save, { "data-key": "report", title: contents });
  // These may be long, so in a session with something flagged they come after the findings.
  const isFlagged = story.flagged > story.dismissed;
  const work = [courseCard(page.course, page.more_prompts, callHref), changesCard(story, page.about_changes, callHref)];
  const everyCall = h("a.button", { href: link("calls", "", { session: story.id, on: machine }) }, "Open in the timeline");
  return h(
    ".session-page",
    header(`Session of ${story.client_id}`, [h("a", { href: link("sessions") }, "Sessions"), " / ", h("code", story.id)], report, everyCall),
    moved ? h(".columns.stretched", told, moved) : told,
    !isFlagged && work,
    h(
      ".columns",
      h("", section("secrets", "Secrets to rotate", narrative.secrets.map(secret)), section("findings", "Findings", story.findings.map(found)), section("gaps", "What the log cannot tell", story.gaps.map(gap))),
      h("", section("sent", "Sent off this machine", [...sent.map(destination), ...(otherServers.length ? [h("p.muted", otherServers.map(phrase))] : [])]), lists.map(({ key, title, rows }) => section(key, title, rows.toSorted((a, b) => b.flagged - a.flagged).map(touched)))),
    ),
    isFlagged && work,
  );
}

let slow = { until: 0 };

/** A very long session takes seconds to read, so it is not read again for each new line of the log. */
async function answerTo(path, params) {
  const [asked, began] = [location.hash, Date.now()];
  if (slow.asked === asked && began < slow.until) return slow.answer;
  const answer = await get(path, params);
  const took = Date.now() - began;
  slow = { asked, answer, until: took > SLOW_MS ? Date.now() + 5 * took : 0 };
  return answer;
}

export async function sessions({ id, params }, pulse) {
  return id ? detail(await answerTo("session", { id, on: params.on }), pulse) : list(await answerTo("sessions", params), params, pulse);
}
