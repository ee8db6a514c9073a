// The only place where nodes are made. Strings become text nodes, with what would be invisible spelled out.

const TAGS = /[\u{E0020}-\u{E007E}]+/gu;
const UNSEEN = /(?![\n\t ])[\p{C}\p{Z}\u034F\u115F\u1160\u17B4\u17B5\u2800\u3164\uFFA0\u{E0100}-\u{E01EF}]/gu;
const SPELLED = /(<U\+[0-9A-F]{4,6}>|<hidden: [^>]{1,2000}>)/;

/** Spelled as the detectors' excerpts are, so that an excerpt can be found in the result. */
export function spell(text) {
  const ascii = (run) => Array.from(run, (tag) => String.fromCharCode(tag.codePointAt(0) - 0xe0000)).join("");
  const code = (char) => char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return text.replace(TAGS, (run) => `<hidden: ${ascii(run)}>`).replace(UNSEEN, (char) => `<U+${code(char)}>`);
}

function textNodes(text) {
  return spell(text)
    .split(SPELLED)
    .map((part, index) => {
      if (index % 2 === 0) return part;
      const chip = document.createElement("span");
      chip.className = "unseen";
      chip.title = "Invisible in most programs, but a model reads it";
      chip.textContent = part;
      return chip;
    });
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .flatMap((child) => (child instanceof Node ? [child] : textNodes(String(child))));
}

/** Replace an element's children; those that are null, false or empty are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const node of nodes(children)) element.append(node);
  return element;
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.setAttribute("class", classes.filter(Boolean).join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0 || value === "") element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** `h("a.button", {href}, "text", child)`; the attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** As `fill` with one child, but the reader keeps their place: focus, and which folds are open. */
export function redraw(container, fresh) {
  const keyed = (root) => [...root.querySelectorAll("[data-key], a[href]")];
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const folds = new Map(keyed(container).map((element) => [keyOf(element), element.open]));
  for (const fold of fresh.querySelectorAll("details[data-key]")) fold.open = folds.get(keyOf(fold)) ?? fold.open;
  if (container.firstChild?.isEqualNode(fresh)) return;
  const focused = container.contains(document.activeElement) && keyOf(document.activeElement);
  container.replaceChildren(fresh);
  if (focused) keyed(fresh).find((element) => keyOf(element) === focused)?.focus({ preventScroll: true });
}
