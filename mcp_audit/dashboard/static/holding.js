// Rows hold still while someone reads them. A notice counts the new ones, and shows them when clicked.

import { fill, h, redraw } from "./dom.js";
import { count } from "./format.js";

const ROWS = ":is(tbody, .concerns)";
let waiting = null;

export const isPointedAt = (container) => !!container.querySelector(`${ROWS}:hover`);

const notice = h("button.button.primary.new-rows", { hidden: true, onclick: () => release() });

function release() {
  const held = waiting;
  stopHolding();
  held?.show();
}

/** Offer `added` new rows, or more than that if `isCapped`. `show` draws them: when the notice is clicked, or once `isRead()` is false. */
export function hold(added, isRead, show, isCapped = false) {
  waiting = { isRead, show };
  fill(notice, added ? `Show ${count(added)}${isCapped ? "+" : ""} new` : "Show what changed").hidden = false;
  if (!notice.isConnected) document.body.append(notice);
}

export function stopHolding() {
  waiting = null;
  notice.hidden = true;
}

/** As `redraw`, unless that would move the rows under the pointer. */
export function redrawWhenUnread(container, fresh) {
  const rowsOf = (root) => [...root.querySelectorAll(`${ROWS} [data-row]`)].map((row) => row.getAttribute("href"));
  const [before, after] = [rowsOf(container), rowsOf(fresh)];
  if (isPointedAt(container) && before.join() !== after.join()) {
    hold(after.filter((row) => !before.includes(row)).length, () => isPointedAt(container), () => redraw(container, fresh));
  } else {
    stopHolding();
    redraw(container, fresh);
  }
}

// A pointer that is on its way to the notice is given time to reach it.
let idleChecks = 0;
setInterval(() => {
  idleChecks = waiting && !waiting.isRead() && !notice.matches(":hover") ? idleChecks + 1 : 0;
  if (idleChecks > 3) release();
}, 400);
