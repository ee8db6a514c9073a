// Nothing moves under a reader's pointer, keys or scroll. A drawing that would move something there is held back,
// and a notice offers it. Rows, cards, buttons and links are recognised from one drawing to the next by `keyOf`.

import { fill, h, keyOf, redraw, SCROLLERS } from "./dom.js";
import { count } from "./format.js";

const ROWS = "[data-row], [data-key]";
const LANDMARKS = `${ROWS}, a[href]`;
const SETTLING = 800; // milliseconds for which a button that has moved takes no click

const notice = h("button.button.primary.new-rows", { hidden: true, onclick: () => release() });
const unsettled = new Set();
let [waiting, pointer, isAsked] = [null, null, false];

for (const name of ["pointermove", "pointerdown"]) addEventListener(name, ({ clientX, clientY }) => (pointer = [clientX, clientY]));
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

const topOf = (element) => element.getBoundingClientRect().top;
const topsOf = (elements) => new Map([...elements].map((element) => [keyOf(element), topOf(element)]));
const hasSelection = (container) => !getSelection().isCollapsed && container.contains(getSelection().anchorNode);

/** By their keys, which are numbered, since a page may have several links to one address. */
function landmarksIn(container) {
  const seen = new Map();
  const numbered = (key) => `${seen.set(key, (seen.get(key) ?? 0) + 1).get(key)} ${key}`;
  return new Map([...container.querySelectorAll(LANDMARKS)].map((element) => [numbered(keyOf(element)), element]));
}

/** What the reader is at: the row, button or link under the pointer, the one chosen by keys, and after scrolling all in view. */
function landmarksRead(container) {
  const pointed = pointer && document.elementFromPoint(...pointer);
  const read = [pointed?.closest(ROWS) ?? pointed?.closest("tr")?.querySelector(ROWS), pointed?.closest(LANDMARKS), container.querySelector(`:is(${LANDMARKS}):focus-visible:not(input)`)];
  const scrolled = scrollY > 0 ? [container] : [...container.querySelectorAll(SCROLLERS)].filter(({ scrollTop }) => scrollTop > 0);
  const isInView = ({ top, bottom }) => bottom > 0 && top < innerHeight;
  for (const part of scrolled) read.push(...[...part.querySelectorAll(LANDMARKS)].filter((element) => element.checkVisibility() && isInView(element.getBoundingClientRect())));
  return read.filter((element) => container.contains(element ?? null));
}

export const isRead = (container) => hasSelection(container) || landmarksRead(container).length > 0;

/** While the page is drawn because of something that the reader did, nothing is held back. */
export function setAsked(value) {
  isAsked = value;
}

function release() {
  const held = waiting;
  stopHolding();
  held?.show();
}

/** Offer `added` new rows, or more than that if `isCapped`. `show` draws them: when the notice is clicked, or once `isBusy()` is false. */
export function hold(added, isBusy, show, isCapped = false) {
  waiting = { isBusy, show };
  fill(notice, added ? `Show ${count(added)}${isCapped ? "+" : ""} new` : "Show what changed").hidden = false;
  if (!notice.isConnected) document.body.append(notice);
}

export function stopHolding() {
  waiting = null;
  notice.hidden = true;
}

const buttonsIn = (container) => [...container.querySelectorAll("[data-row] button[data-key]")];

/** When a card goes, the next one takes its place. A click meant for the first must not answer the second. */
function settle(container, before) {
  const disable = () => buttonsIn(container).forEach((button) => (button.disabled = unsettled.has(keyOf(button))));
  const moved = buttonsIn(container).filter((button) => before.size && before.get(keyOf(button)) !== topOf(button)).map(keyOf);
  for (const key of moved) unsettled.add(key);
  if (unsettled.size) disable();
  if (!moved.length) return;
  setTimeout(() => {
    for (const key of moved) unsettled.delete(key);
    disable();
  }, SETTLING);
}

/** Draw `fresh` if all that is being read stays where it is on screen, and say whether it did. */
function tryInPlace(container, fresh) {
  const [old, scrolled] = [container.firstChild, scrollY];
  const read = new Set(landmarksRead(container));
  const before = [...landmarksIn(container)].filter(([, element]) => read.has(element)).map(([key, element]) => [key, topOf(element)]);
  redraw(container, fresh);
  const after = landmarksIn(container);
  const shift = ([key, top]) => (after.has(key) ? topOf(after.get(key)) - top : NaN);
  if (scrolled > 0 && before.length) scrollBy(0, shift(before[0]) || 0);
  if (before.every((landmark) => Math.abs(shift(landmark)) < 2)) return true;
  redraw(container, old);
  scrollTo(scrollX, scrolled);
  return false;
}

/** As `redraw`, unless that would move what is being read. */
export function redrawWhenUnread(container, fresh) {
  const rowsOf = (root) => [...root.querySelectorAll("[data-row]")].map(keyOf);
  const [rows, buttons] = [new Set(rowsOf(container)), topsOf(buttonsIn(container))];
  function show() {
    const before = topsOf(buttonsIn(container));
    redraw(container, fresh);
    settle(container, before);
  }
  stopHolding();
  if (isAsked || container.firstChild?.isEqualNode(fresh)) show();
  else if (!hasSelection(container) && tryInPlace(container, fresh)) settle(container, buttons);
  else hold(rowsOf(fresh).filter((row) => !rows.has(row)).length, () => isRead(container), show);
}

// A pointer that is on its way to the notice is given time to reach it.
let idleChecks = 0;
setInterval(() => {
  idleChecks = waiting && !waiting.isBusy() && !notice.matches(":hover") ? idleChecks + 1 : 0;
  if (idleChecks > 3) release();
}, 400);
