// The page: draws whenever the view or its data changes.

import { drawAgents } from "./agents.js";
import { drawApprovals } from "./approvals.js";
import { drawBlocks } from "./blocks.js";
import { drawDetail, openDetail } from "./detail.js";
import { $ } from "./elements.js";
import { feeds, togglePause } from "./feed.js";
import { fill } from "./fill.js";
import { drawFilters } from "./filters.js";
import { withNames } from "./names.js";
import { drawReceipts } from "./receipts.js";
import { drawRefusals } from "./refusals.js";
import { drawReplicas } from "./replicas.js";
import { beginSession } from "./session.js";
import { drawStatus } from "./status.js";
import { drawTraffic } from "./traffic.js";
import { jump } from "./view.js";

// Only so many names are looked up, so the parts that need them most come first.
const PARTS = [
  ...[drawDetail, drawApprovals, drawReceipts, drawRefusals, drawBlocks, drawAgents],
  ...[drawStatus, drawTraffic, drawFilters, drawReplicas, drawSkipLinks],
];

function draw() {
  withNames(() => PARTS.forEach((drawPart) => drawPart()));
}

function drawSkipLinks() {
  const sections = [...document.querySelectorAll("#filters, section:not([hidden], #traffic)")];
  fill(
    $("#skip"),
    sections.map(({ id }) => jump(id, id, {}, `Skip to ${id}`)),
  );
}

function navigate() {
  for (const feed of feeds) feed.follow();
  draw();
  openDetail();
}

function resume() {
  for (const feed of feeds) feed.refresh();
  draw();
}

let frame = 0;

// Feeds answer at nearly the same time, and one drawing serves them all.
addEventListener("data", () => {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
});
addEventListener("hashchange", navigate);
addEventListener("session", navigate);
document.addEventListener("visibilitychange", resume);

$("#pause").addEventListener("click", () => {
  togglePause();
  resume();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-jump]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return; // Those open another tab.
  event.preventDefault();
  const heading = $(`#${link.dataset.jump}-title`);
  location.hash = link.hash;
  navigate(); // The heading may be hidden until then.
  heading.focus({ preventScroll: true });
  heading.scrollIntoView();
});

beginSession();
