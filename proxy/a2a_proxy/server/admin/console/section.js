// What every section has: its content or a sign of loading, its failure, and the age of old data.

import { $, empty, problem } from "./elements.js";
import { fill } from "./fill.js";
import { isExplained } from "./status.js";
import { clock } from "./words.js";

const failure = ({ error }) => error && !isExplained(error) && error.message;

export function drawState(id, feed) {
  $(`#${id}`).ariaBusy = String(feed.isWanted && !feed.data && !feed.error);
  fill($(`#${id} .age`), feed.isOld && `as of ${clock(feed.at)}`);
  fill($(`#${id} [role=alert]`), failure(feed) && problem(failure(feed)));
}

export const placeholder = ({ error }) => empty(error ? "This could not be loaded." : "Loading…");

export function drawSection(id, feed, render) {
  drawState(id, feed);
  fill($(`#${id} .content`), feed.data ? render(feed.data) : placeholder(feed));
}

/** Draws a section that is left out while it has nothing to say. */
export function drawOptional(id, feed, render, isAskedFor = false) {
  $(`#${id}`).hidden = !(isAskedFor || feed.data?.items.length || failure(feed));
  drawSection(id, feed, render);
}
