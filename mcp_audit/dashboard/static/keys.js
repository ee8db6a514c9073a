// The keyboard. No key approves or accepts anything by itself.

import { h } from "./dom.js";
import { go, link } from "./route.js";

const GENERAL = [
  ["j / k", "Next or previous row"],
  ["Enter", "Open the row"],
  ["/", "Search the timeline"],
  ["Esc", "Close the call, or leave a field"],
  ["?", "This list"],
];

export function showKeys(pages) {
  const keys = [...pages.filter((page) => page.key).map((page) => [`g ${page.key}`, page.title]), ...GENERAL];
  const dialog = h(
    "dialog",
    { "aria-label": "Keyboard shortcuts", onclose: () => dialog.remove() },
    h("h2", "Keyboard shortcuts"),
    h("dl", keys.map(([key, meaning]) => [h("dt", h("kbd", key)), h("dd", meaning)])),
    h("button.button", { onclick: () => dialog.close() }, "Close"),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function step(by) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  const here = rows.findIndex((row) => row.contains(document.activeElement));
  const from = here >= 0 ? here : rows.findIndex((row) => row.hasAttribute("aria-current"));
  const next = rows[Math.max(from + by, 0)];
  next?.focus();
  if (document.querySelector(".drawer:not(:empty)")) next?.click();
}

function search() {
  const field = document.querySelector("input[type=search]");
  if (field) field.focus();
  else {
    addEventListener("drawn", () => document.querySelector("input[type=search]")?.focus(), { once: true });
    go(link("calls"));
  }
}

export function listenToKeys(pages) {
  let previous = "";
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
    if (event.target.matches("input:not([type=checkbox]), select, textarea")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const page = previous === "g" && pages.find(({ key }) => key === event.key);
    previous = event.key;
    const actions = {
      j: () => step(1),
      k: () => step(-1),
      "/": search,
      "?": () => showKeys(pages),
      Escape: () => document.querySelector(".more[open] summary, .drawer .close")?.click(),
    };
    const act = page ? () => go(link(page.path)) : actions[event.key];
    if (act) {
      event.preventDefault();
      act();
    }
  });
}
