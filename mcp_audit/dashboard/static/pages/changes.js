import { get, post } from "../api.js";
import { diff } from "../diff.js";
import { h } from "../dom.js";
import { fields } from "../fields.js";
import { sentence } from "../format.js";
import { action, badge, empty, finding, header, when } from "../parts.js";
import { link } from "../route.js";

function change(review) {
  const { server, kind, name, status, current_fingerprint: fingerprint } = review;
  const accept = () => post("changes/accept", { server, kind, name, fingerprint }).then(() => `Accepted ${name} on ${server}`);
  const isComparable = review.diff.length > 0 && (review.has_trusted || status !== "changed");
  return h(
    "section.card.change",
    { "data-row": true, tabindex: -1 },
    h(
      "header",
      h(".line", badge(review.severity), h("h2", h("a", { href: link("servers", server) }, server), " / ", name), h("span.muted", `${kind} ${status}, last listed `, when(review.last_seen))),
      action(".primary", "Accept", accept, { "data-key": `accept ${fingerprint}` }),
    ),
    h(
      ".body",
      review.why && h("p", review.why),
      status === "changed" && !review.has_trusted && h("p.remark", "Only a hash of the trusted definition was kept, so there is nothing to compare. This is what the server sends now."),
      isComparable ? diff(review.diff) : fields(review.fields, review.findings),
      review.findings.map((found) => finding({ ...found, tool: "" })),
    ),
  );
}

export async function changes(route, pulse) {
  const reviews = await get("changes");
  const order = ["critical", "high", "medium", "low", "info"];
  const quiet = pulse.pins_problem
    ? empty("alert", "The pins cannot be read", sentence(pulse.pins_problem), "mcp-audit doctor")
    : empty("check", "Nothing to review", "Each tool is pinned when it is first listed. If a server later changes one, the difference appears here.");
  return h(
    "",
    header("Changes", "Definitions that differ from the ones you trusted. Accepting one pins it, and is logged."),
    reviews.length ? reviews.toSorted((one, other) => order.indexOf(one.severity) - order.indexOf(other.severity)).map(change) : h(".card", quiet),
  );
}
