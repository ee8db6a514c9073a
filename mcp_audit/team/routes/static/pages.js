// The pages that take the place of one machine's Servers, Changes and Integrity.

import { h } from "/static/dom.js";
import { fleet } from "./fleet.js";
import { machines } from "./machines.js";

const counter = (number, tone) => number > 0 && h(`span.counter.${tone}`, number);

export const pages = [
  { path: "fleet", title: "Fleet", icon: "servers", key: "f", render: fleet, badge: (pulse) => counter(pulse.differing, "warn") },
  { path: "machines", title: "Machines", icon: "chain", key: "m", render: machines, badge: (pulse) => counter(pulse.breaks, "worst") },
];
