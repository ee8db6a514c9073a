import { get, post } from "../api.js";
import { h } from "../dom.js";
import { fields } from "../fields.js";
import { brief, count, duration, percent, sentence } from "../format.js";
import { action, badge, card, empty, facts, finding, header, pager, table, tile, when } from "../parts.js";
import { link } from "../route.js";

const MOST_LOOKED_UP = 20; // waiting calls whose findings are fetched

const placeOf = (request) => [request.server_name, request.tool_name].filter(Boolean).join(" / ");

const status = (request) => (request.status === "too_late" ? badge("cancelled", "too late") : badge(request.status));

function countdown(element) {
  const seconds = Math.max(Math.round((Date.parse(element.dateTime) - Date.now()) / 1000), 0);
  element.textContent = `expires in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  return element;
}
setInterval(() => document.querySelectorAll("time.countdown").forEach(countdown), 1000);

function answerForm(request) {
  const reason = h("input", { placeholder: "Reason (optional; it is logged)", "aria-label": "Reason", maxlength: 1000, "data-key": `reason ${request.id}` });
  const answer = (approve) => async () => {
    const decided = await post(`approvals/${encodeURIComponent(request.id)}/answer`, { approve, reason: reason.value });
    return `${decided.status} ${placeOf(request)}`;
  };
  return h("fieldset.answer", reason, action(".danger", "Reject", answer(false), { "data-key": `reject ${request.id}` }), action(".primary", "Approve", answer(true), { "data-key": `approve ${request.id}` }));
}

/** `call` is the held call as the log has it, if it does. */
function requestCard(request, call) {
  const found = call?.findings ?? [];
  const session = call?.event_id ?? request.session_id;
  const isPending = request.status === "pending";
  const expiry = request.expires_at && countdown(h("time.countdown.muted", { datetime: request.expires_at }));
  return h(
    "section.card.request",
    { "data-row": true, "data-key": request.id, tabindex: -1 },
    h("header", h(".line", badge(request.risk, `${request.risk} risk`), found.length > 0 && call.severity && badge(call.severity, `${call.severity} finding`), h("h2", placeOf(request))), isPending ? expiry : status(request)),
    h(
      ".body",
      h("p", request.source === "gate" && h("span.muted", "The agent says: "), request.description),
      found.map((one) => finding({ ...one, dismissal: "" })),
      isPending && found.length > 0 && h("p.remark", "Nothing has been sent. The call reaches its tool only if it is approved."),
      facts([
        ["Client", request.client_id],
        ["Machine", request.machine],
        ["Rule", request.rule],
        ["Session", session && h("a", { href: link("sessions", session, { on: request.machine }) }, (call?.session ?? session).slice(0, 8))],
        ["Asked", when(request.requested_at)],
        ["Answered by", request.decided_by],
        ["Reason", request.note],
      ]),
      fields(request.context),
    ),
    isPending && answerForm(request),
  );
}

function unreachable(problem) {
  return h(".card", { role: "alert" }, empty("alert", "The approval queue cannot be reached", `${sentence(problem)}. Until it is back, a call that needs approval is refused.`));
}

function historyRow(request) {
  return [
    h("span.muted", when(request.decided_at)),
    h("a.row-link", { href: link("approvals", request.id), "data-row": true }, request.machine && `${brief(request.machine)} / `, placeOf(request)),
    badge(request.risk),
    status(request),
    request.decided_by,
    h("span.clip", request.note),
    duration(Date.parse(request.decided_at) - Date.parse(request.requested_at)),
  ];
}

export async function approvals({ id, params }, pulse) {
  const top = header("Approvals", "Calls that wait for a person. A yes covers exactly the arguments shown, once.");
  if (pulse.approvals_problem) return h("", top, unreachable(pulse.approvals_problem));
  const withoutId = (error) => (error.status === 404 ? get("approvals", { page: params.page }) : Promise.reject(error));
  const { pending, history, has_older: hasOlder, counts, rate, chosen } = await get("approvals", { id, page: params.page }).catch(withoutId);
  const [page, late] = [Number(params.page ?? 1), counts.too_late ?? 0];
  const requests = [chosen, ...pending.filter((request) => request.id !== chosen?.id)].filter(Boolean);
  const callOf = ({ request_event_id: event, machine }) => (event && !pulse.indexing ? get("call", { id: event, on: machine }).catch(() => null) : null);
  const calls = await Promise.all(requests.slice(0, MOST_LOOKED_UP).map(callOf));
  const idle = h(".card", empty("approvals", "No call is waiting", "A call waits here when one of your access rules says “ask”. To draft rules from what your agents have used:", "mcp-audit policy init"));
  return h(
    "",
    top,
    id && !chosen && h(".card", h("p.remark.bad", { role: "alert" }, `No request has the id ${id}.`)),
    requests.length ? requests.map((request, index) => requestCard(request, calls[index])) : idle,
    h(
      ".tiles",
      tile("Waiting", count(pending.length), pulse.team ? "on all machines" : "for an answer", { tone: pending.length ? "note" : "" }),
      tile("Approval rate", rate === null ? "–" : percent(rate, 1), "of those answered"),
      tile("Approved", count(counts.approved), late ? `and ${count(late)} too late` : "in all"),
      tile("Rejected", count(counts.rejected), "in all"),
      tile("Unanswered", count(counts.expired + counts.cancelled), `${count(counts.expired)} expired, ${count(counts.cancelled)} cancelled`),
    ),
    (history.length > 0 || page > 1) && card("History", pager(page, hasOlder, (number) => link("approvals", "", { page: number })), table(["When", "Call", "Risk", "Answer", "By", "Reason", ">Waited"], history.map(historyRow))),
  );
}
