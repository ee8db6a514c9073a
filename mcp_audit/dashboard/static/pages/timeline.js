import { get } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { duration, fullTime, sentence, size, time, words } from "../format.js";
import { action, badge, empty, header, nothingRecorded, outcome, table } from "../parts.js";
import { link } from "../route.js";
import { callDetail, titleOf } from "./call.js";
import { filterBar } from "./filters.js";

const PAGE = 50;
const MAX_ROWS = 1000;
const SEARCH_STEPS = 40;

function cells(row, { id, params }, isNew) {
  const attributes = { href: link("calls", row.event_id, params), "data-row": true, "data-key": row.event_id, "aria-current": row.event_id === id && "true" };
  const flag = row.flagged && (row.severity || row.outcome !== "denied") && badge(row.severity ?? "high", words(row.policy_flags[0] ?? "finding"));
  return [
    h("time.muted", { title: fullTime(row.timestamp) }, time(row.timestamp)),
    h("span.clip", row.machine && h("span.muted", `${row.machine} / `), row.server_name),
    h(".what", h(`a.row-link.${isNew ? "new" : ""}`, attributes, titleOf(row)), flag, h("code.muted", row.error || (row.preview !== "{}" && row.preview))),
    outcome(row.outcome),
    duration(row.duration_ms),
    h("span.muted", size(row.bytes)),
  ];
}

export async function timeline(firstRoute, firstPulse) {
  const [filters, list, drawer] = [filterBar(), h(".card.calls"), h("aside.drawer", { "aria-label": "Call" })];
  const pause = h("button.button", { onclick: () => setPaused(!paused) });
  let [route, pulse, rows, next, fresh] = [firstRoute, firstPulse, [], null, new Set()];
  let [paused, query, turn] = [false, null, 0];

  function setPaused(value) {
    paused = value;
    fill(pause, paused ? "Resume" : "Pause");
    if (!paused && query) loadNewest(false);
  }

  function nothing() {
    if (!pulse.entries) return nothingRecorded(pulse);
    if (next) return empty("search", "No match so far", "The newest calls do not hold that text.");
    return empty("search", "No calls match", "Loosen a filter, or switch on “All traffic” to include listings, notifications and the log's own lines.");
  }

  function drawRows() {
    const titles = ["Time", "Server", "Call", "Outcome", ">Duration", ">Size"];
    const older = next && h("footer", action("", route.params.text ? "Search further back" : "Show older", loadOlder, { "data-key": "older" }));
    redraw(list, h("", rows.length ? table(titles, rows.map((row) => cells(row, route, fresh.has(row.event_id)))) : nothing(), older));
    fresh = new Set();
  }

  /** A search comes back in steps, each of bounded time; go on until there is a page of rows. */
  async function loadOlder() {
    const [mine, wanted] = [turn, rows.length + PAGE];
    for (let step = 0; next && rows.length < wanted && step < SEARCH_STEPS; step++) {
      const page = await get("calls", { ...route.params, after: next });
      if (mine !== turn) return;
      [rows, next] = [[...rows, ...page.rows], page.next];
      drawRows();
    }
  }

  async function loadNewest(isNewQuery) {
    const mine = isNewQuery ? ++turn : turn;
    try {
      const page = await get("calls", route.params);
      if (mine !== turn) return;
      const known = new Set(rows.map((row) => row.event_id));
      const ids = new Set(page.rows.map((row) => row.event_id));
      // Older rows that were asked for stay, so long as the new page reaches back to them.
      const joins = !isNewQuery && page.next && rows.length < MAX_ROWS && (page.rows.length < PAGE || known.has(page.rows.at(-1).event_id));
      if (!isNewQuery) fresh = new Set([...ids].filter((id) => !known.has(id)));
      if (joins) rows = [...page.rows, ...rows.filter((row) => !ids.has(row.event_id))];
      else [rows, next] = [page.rows, page.next];
      drawRows();
      if (isNewQuery && next && rows.length < PAGE) loadOlder().catch(() => drawRows());
    } catch (error) {
      if (mine === turn && error.status) fill(list, empty("alert", "That filter does not work", sentence(error.message)));
    }
  }

  async function showCall({ id, params }) {
    const detail = id && (await callDetail(id, params, pulse));
    if (id !== route.id) return;
    if (detail) redraw(drawer, detail);
    else fill(drawer);
  }

  async function update(newRoute, newPulse) {
    const [closed, moved] = [!newRoute.id && route.id, newRoute.id !== route.id];
    const isNewQuery = JSON.stringify(newRoute.params) !== query;
    [route, pulse, query] = [newRoute, newPulse, JSON.stringify(newRoute.params)];
    if (moved) drawRows();
    await Promise.all([filters.update(route.params), showCall(route), (isNewQuery || !(paused || moved)) && loadNewest(isNewQuery)]);
    // Closing can finish late; by then the user may be typing in a filter.
    if (closed && !document.activeElement.matches("input, select, textarea"))
      list.querySelector(`[data-key="${CSS.escape(closed)}"]`)?.focus();
  }

  setPaused(false);
  await update(route, pulse);
  const page = h(".timeline", header("Timeline", "Every call with its outcome, newest first, as it happens.", pause), filters, list, drawer);
  return Object.assign(page, { update });
}
