// The calls that wait on the consent page for an approver.

import { clipped, el, faint, none, note, table } from "./elements.js";
import { Feed } from "./feed.js";
import { copierIfUnnamed, party } from "./names.js";
import { drawOptional } from "./section.js";
import { moment, number } from "./words.js";

const COLUMNS = ["Asked", "Caller", "Agent", "Rule", "Approvers", "Until", "Page"];

const approvals = new Feed(() => "approvals");

export function drawApprovals() {
  drawOptional("approvals", approvals, ({ items, total }) => [
    el(
      "div.scrolls",
      table(COLUMNS, items, ({ url }) => url, cells),
    ),
    total > items.length && note(`These are ${items.length} of ${number(total)}.`),
  ]);
}

const cells = ({ at, caller, user, agent, rule, approvers, until, url }) => [
  moment(at),
  [party(caller), copierIfUnnamed(caller), user && user !== caller && [faint(" for "), party(user)]],
  clipped(agent),
  clipped(rule),
  el("code.cause", approvers.join(", ")),
  moment(until),
  /^https?:/.test(url) ? el("a", { href: url, target: "_blank" }, "Open") : none(),
];
