import { get, post } from "../api.js";
import { askToConfirm } from "../dialogs.js";
import { diff } from "../diff.js";
import { h } from "../dom.js";
import { fields } from "../fields.js";
import { sentence } from "../format.js";
import { action, badge, empty, finding, header, opinion, when } from "../parts.js";
import { link } from "../route.js";

const ORDER = ["critical", "high", "medium", "low", "info"];

/** What brought a poisoning finding comes first, and then the gravest. */
const byUrgency = (one, other) => one.clean - other.clean || ORDER.indexOf(one.severity) - ORDER.indexOf(other.severity);

/** The clean changes to one server's tools, or to its prompts, are one thing to review. */
export function countToReview(waiting) {
  return new Set(waiting.map(({ server, kind, name, clean }) => JSON.stringify([server, kind, clean || name]))).size;
}

function versions(claimed) {
  if (!claimed) return null;
  const [before, after] = [claimed.before || "unknown", claimed.after || "unknown"];
  return before === after ? `The stated version is still ${after}.` : `The stated version went from ${before} to ${after}.`;
}

/** A button that accepts the clean changes in `scope`, provided that they are still the ones on the page. */
function acceptClean(label, shown, scope = {}) {
  const fingerprints = shown.map((review) => review.current_fingerprint);
  const accept = () => post("changes/accept-clean", { ...scope, fingerprints }).then(({ accepted }) => `Accepted ${accepted} ${accepted === 1 ? "change" : "changes"}`);
  return action(".primary", label, accept, { "data-key": `accept clean ${scope.server ?? ""} ${fingerprints}` });
}

function upgrade({ server, kind, summary, server_version: claimed }, members, isOpen) {
  return h(
    "section.upgrade",
    h(
      ".card.change",
      { "data-row": true, "data-key": `upgrade ${server} ${kind}`, tabindex: -1 },
      h(
        "header",
        h(".line", badge(members.toSorted(byUrgency)[0].severity), h("h2", h("a", { href: link("servers", server) }, server), ` changed ${members.length} ${kind}s`)),
        acceptClean(`Accept all ${members.length}`, members, { server, kind }),
      ),
      h(".body", h("p", versions(claimed), " None of these changes brings a poisoning finding."), h("ul", summary.split("; ").map((part) => h("li", part)))),
    ),
    h(".members", members.map((review) => change(review, isOpen(review), false))),
  );
}

function change(review, isOpen, standsAlone = true) {
  const { server, kind, name, status, current_fingerprint: fingerprint } = review;
  const accept = () => post("changes/accept", { server, kind, name, fingerprint }).then(() => `Accepted ${name} on ${server}`);
  const key = `${server} ${kind} ${name} ${fingerprint}`;
  const warning = "This change is not known to be harmless. Once it is trusted, it raises no alarm as a change, and rules that hold back changed tools let it through.";
  const onclick = () => askToConfirm(`Trust ${name} on ${server}?`, warning, "Trust it", accept);
  const button = review.clean ? action(".primary", "Accept", accept, { "data-key": `accept ${key}` }) : h("button.button.danger", { type: "button", onclick, "data-key": `accept ${key}` }, "Accept anyway…");
  const isComparable = review.diff.length > 0 && (review.has_trusted || status !== "changed");
  return h(
    "section.card.change",
    { "data-row": true, "data-key": `change ${key}`, tabindex: -1 },
    h(
      "header",
      h(".line", badge(review.severity), h("h2", h("a", { href: link("servers", server) }, server), " / ", name), h("span.muted", `${kind} ${status}, last listed `, when(review.last_seen))),
      button,
    ),
    h(
      ".body",
      review.why && h("p", review.why, " ", standsAlone && versions(review.server_version)),
      status === "changed" && !review.has_trusted && h("p.remark", "Only a hash of the trusted definition was kept, so there is nothing to compare. This is what the server sends now."),
      h("details", { "data-key": `difference ${key}`, open: isOpen }, h("summary.muted", isComparable ? "The difference" : "The definition"), isComparable ? diff(review.diff) : fields(review.fields, review.findings)),
      review.findings.map((found) => finding({ ...found, tool: "" })),
      opinion(review.opinion),
    ),
  );
}

export async function changes({ params }, pulse) {
  const [listed, upgrades] = await Promise.all([get("changes"), get("upgrades")]);
  const reviews = listed.toSorted(byUrgency);
  const clean = reviews.filter((review) => review.clean);
  const groups = upgrades.map((one) => [one, clean.filter(({ server, kind }) => server === one.server && kind === one.kind)]).filter(([, members]) => members.length);
  const grouped = new Set(groups.flatMap(([, members]) => members));
  const alone = reviews.filter((review) => !grouped.has(review));
  // A link names a server, and perhaps one of its definitions. What it names comes first.
  const relevance = ({ server, name }) => (server === params.server ? 1 + (name === params.name) : 0);
  const isOpen = (review) => !review.clean || reviews.length === 1 || relevance(review) > (params.name ? 1 : 0);
  const byRelevance = (one, other) => relevance(other) - relevance(one);
  const cards = [
    ...alone.map((review) => [review, change(review, isOpen(review))]),
    ...groups.map(([one, members]) => [members.sort(byRelevance)[0], upgrade(one, members, isOpen)]),
  ].sort(([one], [other]) => byRelevance(one, other));
  const quiet = pulse.pins_problem
    ? empty("alert", "The pins cannot be read", sentence(pulse.pins_problem), "mcp-audit doctor")
    : empty("check", "Nothing to review", "Each tool is pinned when it is first listed. If a server later changes one, the difference appears here.");
  return h(
    "",
    header("Changes", "Definitions that differ from the ones you trusted. Accepting one pins it, and is logged.", clean.length > 1 && acceptClean(`Accept ${clean.length} clean changes`, clean)),
    reviews.length ? cards.map(([, node]) => node) : h(".card", quiet),
  );
}
