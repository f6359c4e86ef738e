// Who is blocked.

import { el, faint, none, note, table } from "./elements.js";
import { Feed } from "./feed.js";
import { copier, party } from "./names.js";
import { drawOptional } from "./section.js";
import { jump, only } from "./view.js";
import { moment, number } from "./words.js";

const MAX_ROWS = 100;

const blocks = new Feed(() => "blocks");

export const isBlocked = (id) => blocks.data?.items.some(({ who }) => who === id);

export function drawBlocks() {
  drawOptional("blocks", blocks, ({ items }) => [
    el(
      "div.scrolls",
      table(["Who", "Reason", "Since", "Until"], items.slice(-MAX_ROWS).reverse(), ({ who }) => who, cells),
    ),
    items.length > MAX_ROWS &&
      note(`These are the newest ${MAX_ROWS} of ${number(items.length)}. “block --list” prints all.`),
  ]);
}

const cells = ({ who, reason, since, until }) => [
  [jump("receipts", "who", only({ party: who }), party(who)), copier(who)],
  reason ? el("p.cause", reason) : none(),
  moment(since),
  until ? moment(until) : faint("no end"),
];
