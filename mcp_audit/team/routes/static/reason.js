import { h } from "/static/dom.js";
import { action } from "/static/parts.js";

/** Ask for a reason in a dialog. `act(reason)` returns what to tell the person; if it fails, the dialog stays. */
export function askReason(title, advice, label, act) {
  const reason = h("input", { placeholder: "Reason (it is kept, with your name)", "aria-label": "Reason", maxlength: 1000, style: { flex: 1 } });
  const send = action(".primary", label, () => act(reason.value).then((message) => (dialog.close(), message)));
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h("dialog", { "aria-label": title, style: { width: "520px" }, onclose: () => dialog.remove() }, h("h2", title), h("p.muted", { style: { margin: "8px 0 14px" } }, advice), h(".line", reason, cancel, send));
  reason.addEventListener("keydown", ({ key }) => key === "Enter" && send.click());
  document.body.append(dialog);
  dialog.showModal();
}
