// Pages of a list. A cursor leads only onwards, so the address keeps those of all the pages so far.

import { el } from "./elements.js";
import { jump, view } from "./view.js";

const trail = (name) => view()[name]?.split(" ") ?? [];

export const cursorIn = (name) => trail(name).at(-1);

/** `name` is where the address keeps the cursors, and `next` is the cursor that came with this page. */
export function pager(section, name, next, [first, back, onwards]) {
  const cursors = trail(name);
  const turn = (label, to) => jump(section, label.toLowerCase(), { [name]: to.join(" ") }, label);
  return (
    (cursors.length > 0 || next) &&
    el(
      "nav.pages",
      { "aria-label": "Pages" },
      cursors.length > 1 && turn(first, []),
      cursors.length > 0 && turn(back, cursors.slice(0, -1)),
      next && turn(onwards, [...cursors, next]),
    )
  );
}
