import { get, post } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { fields } from "../fields.js";
import { count, duration, percent, sentence } from "../format.js";
import { action, badge, card, empty, facts, header, table, tile, when } from "../parts.js";
import { link } from "../route.js";

// When a card goes, the next one moves under the pointer. A click meant for the first must not answer it.
const SETTLING = 800;

const placeOf = (request) => [request.server_name, request.tool_name].filter(Boolean).join(" / ");

const status = (request) => (request.status === "too_late" ? badge("cancelled", "too late") : badge(request.status));

function countdown(element) {
  const seconds = Math.max(Math.round((Date.parse(element.dateTime) - Date.now()) / 1000), 0);
  element.textContent = `expires in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  return element;
}
setInterval(() => document.querySelectorAll("time.countdown").forEach(countdown), 1000);

function answerForm(request) {
  const reason = h("input", { placeholder: "Reason (optional; it is logged)", "aria-label": "Reason", maxlength: 1000 });
  const answer = (approve) => async () => {
    const decided = await post(`approvals/${encodeURIComponent(request.id)}/answer`, { approve, reason: reason.value });
    return `${decided.status} ${placeOf(request)}`;
  };
  return h("fieldset.answer", reason, action(".danger", "Reject", answer(false)), action(".primary", "Approve", answer(true)));
}

function requestCard(request) {
  const isPending = request.status === "pending";
  const expiry = request.expires_at && countdown(h("time.countdown.muted", { datetime: request.expires_at }));
  return h(
    "section.card.request",
    { "data-row": true, tabindex: -1 },
    h("header", h(".line", badge(request.risk, `${request.risk} risk`), h("h2", placeOf(request))), isPending ? expiry : status(request)),
    h(
      ".body",
      h("p", request.source === "gate" && h("span.muted", "The agent says: "), request.description),
      facts([
        ["Client", request.client_id],
        ["Machine", request.machine],
        ["Rule", request.rule],
        ["Session", request.session_id && h("a", { href: link("calls", "", { session: request.session_id, machine: request.machine }) }, request.session_id.slice(0, 8))],
        ["Asked", when(request.requested_at)],
        ["Answered by", request.decided_by],
        ["Reason", request.note],
      ]),
      fields(request.context),
    ),
    isPending && answerForm(request),
  );
}

function pager(page, hasOlder) {
  const to = (label, number) => h("a.button", { href: link("approvals", "", { page: number > 1 && number }), "data-key": label }, label);
  return (page > 1 || hasOlder) && h(".line", h("span.muted", `Page ${page}`), page > 1 && to("Newer", page - 1), hasOlder && to("Older", page + 1));
}

function unreachable(problem) {
  return h(".card", { role: "alert" }, empty("alert", "The approval queue cannot be reached", `${sentence(problem)}. Until it is back, a call that needs approval is refused.`));
}

function historyRow(request) {
  return [
    h("span.muted", when(request.decided_at)),
    h("a.row-link", { href: link("approvals", request.id), "data-row": true }, request.machine && `${request.machine} / `, placeOf(request)),
    badge(request.risk),
    status(request),
    request.decided_by,
    h("span.clip", request.note),
    duration(Date.parse(request.decided_at) - Date.parse(request.requested_at)),
  ];
}

export async function approvals(firstRoute, firstPulse) {
  const [rates, queue, history] = [h(""), h(""), h("")];
  const idle = h(".card", empty("approvals", "No call is waiting", "A call waits here when one of your access rules says “ask”. To draft rules from what your agents have used:", "mcp-audit policy init"));
  let cards = new Map();
  let turn = 0;
  let lastId = firstRoute.id;

  function showQueue(requests) {
    const before = [...queue.children];
    const keyOf = (request) => `${request.id} ${request.status}`;
    cards = new Map(requests.map((request) => [keyOf(request), cards.get(keyOf(request)) ?? requestCard(request)]));
    const wanted = cards.size ? [...cards.values()] : [idle];
    for (const node of before) if (!wanted.includes(node)) node.remove();
    wanted.forEach((node, index) => {
      if (queue.children[index] !== node) queue.insertBefore(node, queue.children[index] ?? null);
      const form = before[index] && before[index] !== node && before[index] !== idle && node.querySelector("fieldset");
      if (!form) return;
      form.disabled = true;
      setTimeout(() => (form.disabled = false), SETTLING);
    });
  }

  async function update({ id, params }, pulse) {
    const mine = ++turn;
    if (pulse.approvals_problem) {
      redraw(rates, unreachable(pulse.approvals_problem));
      [queue, history].forEach((part) => fill(part));
      return;
    }
    const { pending, history: past, has_older: hasOlder, counts, rate, chosen } = await get("approvals", { id, page: params.page });
    if (mine !== turn) return;
    const [page, late] = [Number(params.page ?? 1), counts.too_late ?? 0];
    showQueue([chosen, ...pending.filter((request) => request.id !== chosen?.id)].filter(Boolean));
    const tiles = [
      tile("Waiting", count(counts.pending), "for an answer", { tone: counts.pending ? "note" : "" }),
      tile("Approval rate", rate === null ? "–" : percent(rate, 1), "of those answered"),
      tile("Approved", count(counts.approved), late ? `and ${count(late)} too late` : "in all"),
      tile("Rejected", count(counts.rejected), "in all"),
      tile("Unanswered", count(counts.expired + counts.cancelled), `${count(counts.expired)} expired, ${count(counts.cancelled)} cancelled`),
    ];
    redraw(rates, h(".tiles", tiles));
    if (past.length || page > 1) redraw(history, card("History", pager(page, hasOlder), table(["When", "Call", "Risk", "Answer", "By", "Reason", ">Waited"], past.map(historyRow))));
    else fill(history);
    if (id !== lastId) scrollTo(0, 0);
    lastId = id;
  }

  await update(firstRoute, firstPulse);
  return Object.assign(h("", header("Approvals", "Calls that wait for a person. A yes covers exactly the arguments shown, once."), rates, queue, history), { update });
}
