// The dialog, which shows one of several views.

import { conversationView } from "./conversation.js";
import { $ } from "./elements.js";
import { fill } from "./fill.js";
import { refusalView } from "./refusals.js";
import { drawSection } from "./section.js";
import { receiptView, timelineView } from "./timeline.js";
import { treeView } from "./tree.js";
import { address, opened } from "./view.js";

const dialog = $("#detail");

const current = () =>
  [timelineView, conversationView, treeView, refusalView, receiptView].find(({ feed }) => feed.isWanted);

export function drawDetail() {
  const shown = current();
  if (!shown) {
    fill($("#detail .content"));
    return dialog.close();
  }
  fill($("#detail-title"), shown.title());
  fill($("#tabs"), shown.tabs?.());
  drawSection("detail", shown.feed, shown.render);
  // The link that had the focus is gone once it has led to another view.
  if (dialog.open && !dialog.contains(document.activeElement)) $("#detail-title").focus();
}

/** Only a change of the view opens it, so that new data cannot undo the reader's closing. */
export function openDetail() {
  if (current() && !dialog.open) dialog.showModal();
}

$("#close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (current() && !dialog.open) location.hash = address(opened({}));
});
