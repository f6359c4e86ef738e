// The page: draws whenever the view or its data changes.

import { agentTable } from "./agents.js";
import { $, el, empty, fill, focus } from "./elements.js";
import { agents, didOf, feeds, paused, togglePause } from "./feeds.js";
import { drawChoices, drawPages, receiptTable, stepList } from "./receipts.js";
import { drawTraffic } from "./traffic.js";
import { address, FILTERS, only, view } from "./view.js";

function draw() {
  drawTraffic();
  drawPages();
  drawChoices();
  for (const [name, render] of Object.entries({ agents: agentTable, receipts: receiptTable, detail: stepList })) {
    const { data, error } = feeds[name];
    fill($(`#${name} .content`), data ? render(data) : !error && empty("Loading…"));
  }
  for (const [name, { data, error }] of Object.entries(feeds)) {
    const text = error ? `${error.message}${data ? " (Showing the last data.)" : ""}` : data?.registryError;
    $(`#${name} .problem`).hidden = !text;
    fill($(`#${name} .problem`), text && el("span", text));
  }
  const failing = feeds.traffic.error || feeds.agents.error;
  const health = failing ? el("span.key.refused", "Retrying") : el("span.key.answered", "Live");
  fill($("#status"), paused ? el("span.key", "Paused") : health);
  $("#pause").textContent = paused ? "Resume" : "Pause";
}

let opener = null;

function navigate() {
  const shown = view();
  const name = agents.get(shown.caller)?.name;
  const typed = { ...shown, caller: name && didOf(name) === shown.caller ? name : shown.caller };
  for (const field of FILTERS) $("#filters").elements[field].value = typed[field] ?? "";
  getSelection().empty();
  fill($("#detail-title"), shown.timeline ? ["Task ", el("code", shown.timeline)] : "Receipt");
  if (!$("#detail").open) opener = document.activeElement.dataset.key;
  if (shown.timeline || shown.at) $("#detail").showModal();
  else $("#detail").close();
  for (const feed of Object.values(feeds)) feed.follow();
  draw();
}

function resume() {
  if (!paused && !document.hidden) for (const feed of Object.values(feeds)) feed.load();
  draw();
}

addEventListener("data", draw);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", resume);

$("#pause").addEventListener("click", () => {
  togglePause();
  resume();
});

$("#filters").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = Object.fromEntries(new FormData(event.target));
  location.hash = address(only({ ...typed, caller: didOf(typed.caller.trim()) }));
});

for (const list of [$("#reasons"), $("#agents")]) {
  list.addEventListener("click", ({ target }) => target.closest("a") && $("#receipts").scrollIntoView());
}

$("#close").addEventListener("click", () => $("#detail").close());
$("#detail").addEventListener("close", () => {
  if (view().timeline || view().at) location.hash = address({ timeline: null, receipt: null, at: null });
  focus($("#receipts"), opener);
});

navigate();
