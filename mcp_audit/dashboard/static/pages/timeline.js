import { get } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { evidence } from "../fields.js";
import { brief, count, duration, fullTime, plural, sentence, size, time } from "../format.js";
import { hold, isRead, stopHolding } from "../holding.js";
import { matchesIn } from "../matching.js";
import { action, badge, empty, header, nothingRecorded, outcomeOf, table } from "../parts.js";
import { link } from "../route.js";
import { callDrawer, flagBadge, reveal, titleOf } from "./call.js";
import { filterBar } from "./filters.js";

const PAGE = 50;
const MAX_ROWS = 1000;
const SEARCH_STEPS = 40;
const LONGEST_CALL = 6 * 3_600_000; // milliseconds for which a row without a reply is watched for one

/** On a team server, two machines may use one id. */
const keyOf = ({ event_id: id, machine }) => (machine ? `${id} ${machine}` : id);

/** The rows of `first`, and then those of `second` that it does not have. */
function merged(first, second) {
  const ids = new Set(first.map(keyOf));
  return [...first, ...second.filter((row) => !ids.has(keyOf(row)))];
}

function cells(row, { id, of, params }, isNew) {
  const attributes = { href: link("calls", row.event_id, { ...params, of: row.machine }), "data-row": true, "data-key": keyOf(row), "aria-current": row.event_id === id && row.machine === (of ?? row.machine) && "true" };
  const flag = row.flagged && (row.severity || row.outcome !== "denied") && flagBadge(row, row.policy_flags[0] ?? "finding");
  const told = [row.summary, row.error].filter(Boolean).join(" — ");
  const hasMatch = (text) => matchesIn([text], params.text)[0]?.length > 0;
  const text = told && (hasMatch(told) || !hasMatch(row.preview)) ? told : row.preview === "{}" ? "" : row.preview;
  return [
    h("time.muted", { title: fullTime(row.timestamp) }, time(row.timestamp)),
    h("span.clip", row.machine && h("span.muted", `${brief(row.machine)} / `), row.server_name),
    h(".what", h(`a.row-link.${isNew ? "new" : ""}`, attributes, titleOf(row)), flag, row.content && badge(row.content), h("code.muted", evidence(text, [], matchesIn([text], params.text)[0]))),
    outcomeOf(row),
    duration(row.duration_ms),
    h("span.muted", size(row.bytes)),
  ];
}

function describe(total) {
  if (!total) return "Calls and other lines that hold the text, newest first.";
  if (total.is_capped) return `${count(total.calls + total.others)} or more, newest first.`;
  return `${plural(total.calls, "call")}${total.others ? ` and ${plural(total.others, "other line")}` : ""}, newest first.`;
}

export async function timeline(firstRoute, firstPulse) {
  const [filters, list, drawer, summary] = [filterBar(), h(".card.calls"), callDrawer(), h("span")];
  const pause = h("button.button", { onclick: () => setPaused(!paused) });
  // `rows` are all that have been loaded. Those in `withheld` arrived while someone was reading, and are not drawn yet.
  let [route, pulse, rows, next, withheld] = [firstRoute, firstPulse, [], null, new Set()];
  let [paused, query, turn, isEdited] = [false, null, 0, false];
  let firstLoad; // resolves to whether the filter works

  const isBeingRead = () => paused || (rows.length > withheld.size && (!!route.id || scrollY > 0 || isRead(list)));

  function setPaused(value) {
    paused = value;
    fill(pause, paused ? "Resume" : "Pause");
    if (!paused && withheld.size) showNew();
  }

  function nothing() {
    if (!pulse.entries) return nothingRecorded(pulse);
    if (next) return empty("search", "No match so far", "The newest calls do not hold that text.");
    if (route.params.text) return empty("search", "No calls match", "No call that passes the other filters holds that text. Secrets are masked in the log; to look for one, run:", "mcp-audit log --secret");
    return empty("search", "No calls match", route.params.everything ? "Loosen a filter." : "Loosen a filter, or switch on “All traffic” to include listings, notifications and the log's own lines.");
  }

  function drawRows(fresh = new Set()) {
    const titles = ["Time", "Server", "Call", "Outcome", ">Duration", ">Size"];
    const shown = rows.filter((row) => !withheld.has(keyOf(row)));
    const older = next && h("footer", action("", route.params.text ? "Search further back" : "Show older", loadOlder, { "data-key": "older" }));
    const warning = isEdited && h("p.remark.bad", "Some lines are not what was indexed, so they were not searched. ", h("a", { href: link("chain") }, "See what was edited."));
    redraw(list, h("", warning, shown.length ? table(titles, shown.map((row) => cells(row, route, fresh.has(keyOf(row))))) : nothing(), older));
  }

  function showNew() {
    const fresh = withheld;
    withheld = new Set();
    stopHolding();
    if (rows.length > MAX_ROWS) firstLoad = loadFirst();
    else drawRows(fresh);
    scrollTo(0, 0);
  }

  /** A search comes back in steps, each of bounded time; go on until there is a page of rows. */
  async function loadOlder() {
    const [mine, wanted] = [turn, rows.length + PAGE];
    for (let step = 0; next && rows.length < wanted && step < SEARCH_STEPS; step++) {
      const page = await get("calls", { ...route.params, after: next });
      if (mine !== turn) return;
      [rows, next, isEdited] = [merged(rows, page.rows), page.next, isEdited || page.edited];
      drawRows();
    }
  }

  async function loadFirst() {
    const mine = ++turn;
    try {
      const page = await get("calls", route.params);
      if (mine !== turn) return false;
      [rows, next, isEdited, withheld] = [page.rows, page.next, page.edited, new Set()];
      stopHolding();
      fill(summary, describe(page.total));
      drawRows();
      if (next && rows.length < PAGE) loadOlder().catch(() => drawRows());
      return true;
    } catch (error) {
      if (mine !== turn || !error.status) return false;
      [rows, next] = [[], null];
      fill(summary);
      fill(list, empty("alert", "That filter does not work", sentence(error.message)));
      return false;
    }
  }

  /** Read back from the newest call to one that is loaded already, and on to the oldest that may yet get a reply. */
  async function loadNewer() {
    if (!(await firstLoad)) return (firstLoad = loadFirst());
    if (withheld.size > MAX_ROWS) return;
    const [mine, known] = [turn, new Set(rows.map(keyOf))];
    const running = rows.findLast((row) => ["unknown", "pending"].includes(row.outcome) && Date.now() - Date.parse(row.timestamp) < LONGEST_CALL);
    const isFarEnough = (last) => known.has(keyOf(last)) && !(running && last.timestamp >= running.timestamp);
    let page = await get("calls", route.params);
    const { total } = page;
    let latest = page.rows;
    while (page.next && page.rows.length === PAGE && !isFarEnough(page.rows.at(-1)) && latest.length <= MAX_ROWS) {
      page = await get("calls", { ...route.params, after: page.next });
      latest = [...latest, ...page.rows];
    }
    if (mine !== turn || !list.isConnected) return;
    // Rows past the last known one are older than those on screen, and wait for "Show older".
    if (next) latest = latest.slice(0, latest.findLastIndex((row) => known.has(keyOf(row))) + 1 || latest.length);
    const isHeld = isBeingRead();
    for (const row of latest) if (!known.has(keyOf(row))) withheld.add(keyOf(row));
    rows = page.next || isHeld ? merged(latest, rows) : latest;
    fill(summary, describe(total));
    if (withheld.size && !isHeld) return showNew();
    drawRows();
    if (withheld.size) hold(withheld.size, isBeingRead, showNew, withheld.size > MAX_ROWS);
  }

  /** `of` is the machine of the call that is open. Unlike the other parameters, it does not narrow the list. */
  async function update({ id, params: { of, ...params } }, newPulse) {
    const newRoute = { id, of, params };
    const [closed, moved] = [!id && list.querySelector("[aria-current]")?.dataset.key, id !== route.id || of !== route.of];
    const isNewQuery = JSON.stringify(newRoute.params) !== query;
    [route, pulse, query] = [newRoute, newPulse, JSON.stringify(newRoute.params)];
    if (moved) drawRows();
    await Promise.all([filters.update(route.params), drawer.update(route, pulse), isNewQuery ? (firstLoad = loadFirst()) : loadNewer()]);
    // Closing can finish late; by then the user may be typing in a filter.
    if (closed && !document.activeElement.matches("input, select, textarea"))
      list.querySelector(`[data-key="${CSS.escape(closed)}"]`)?.focus();
  }

  setPaused(false);
  await update(route, pulse);
  addEventListener("drawn", () => reveal(drawer.querySelector(".match.current")), { once: true });
  return Object.assign(h(".timeline", header("Timeline", summary, pause), filters, list, drawer), { update });
}
