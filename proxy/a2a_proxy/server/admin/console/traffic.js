// Totals, the chart, and refusals by reason.

import { $, el, empty, faint, fill, none, pairs, sized } from "./elements.js";
import { feeds } from "./feeds.js";
import { link, only, period, PERIODS } from "./view.js";
import { clock, counted, duration, number, sum } from "./words.js";

const MAX_BARS = 60;

let chosenBar = null;

function bars() {
  const timeline = feeds.traffic.data?.timeline ?? [];
  const step = Math.ceil(timeline.length / MAX_BARS);
  return Array.from({ length: timeline.length / step || 0 }, (_, index) => {
    const minutes = timeline.slice(index * step, (index + 1) * step);
    const reasons = {};
    for (const [reason, count] of minutes.flatMap((minute) => Object.entries(minute.refusals))) {
      reasons[reason] = (reasons[reason] ?? 0) + count;
    }
    const [calls, refused] = [sum(minutes, (minute) => minute.calls), sum(minutes, (minute) => minute.refused)];
    return { at: minutes[0].at, step, calls, refused, reasons };
  });
}

/** A round number that is at least `most`, and whose half is whole. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= most && top % 2 === 0);
}

export function drawTraffic() {
  const stats = feeds.traffic.data;
  fill($("#periods"), Object.entries(PERIODS).map(([minutes, label]) => {
    const choice = link(minutes, { minutes }, label);
    choice.ariaCurrent = String(minutes === period());
    return choice;
  }));
  const within = (ms) => (ms ? `≤ ${duration(ms)}` : none());
  const share = stats?.refused > 0 && el("small", ` ${((100 * stats.refused) / stats.calls).toFixed(1)}%`);
  fill($("#totals"), pairs([
    ["Calls", stats ? number(stats.calls) : none()],
    ["Refused", stats ? [number(stats.refused), share] : none()],
    ["Median", within(stats?.latencyMs.p50)],
    ["99th percentile", within(stats?.latencyMs.p99)],
  ]));
  fill($("#reasons"), stats && reasonList(stats));
  drawChart();
}

function reasonList({ refusals, refused }) {
  if (!refused) return empty("Nothing was refused.");
  return el("ul", Object.entries(refusals).map(([outcome, count]) => {
    const row = link(outcome, only({ outcome }), el("code", outcome), el("span", number(count)));
    return el("li", sized(row, count / refused));
  }));
}

function drawChart() {
  const all = bars();
  if (!all.some((bar) => bar.calls)) {
    fill($("#chart"), feeds.traffic.data && empty(`No calls in the last ${PERIODS[period()].replace(/^1 /, "")}.`));
    return fill($("#readout"));
  }
  const top = ceiling(Math.max(...all.map((bar) => bar.calls)));
  const column = ({ calls, refused }, index) =>
    el(index === chosenBar ? "div.chosen" : "div", { "data-bar": index },
      refused > 0 && sized(el("i.refused"), refused / top),
      calls > refused && sized(el("i.answered"), (calls - refused) / top));
  const times = [all[0], all[all.length >> 1]].map((bar) => clock(bar.at, "short"));
  fill($("#chart"),
    el("div.scale", [top, top / 2, 0].map((value) => el("span", number(value)))),
    el("div.bars", all.map(column)),
    el("div.times", [...times, "now"].map((time) => el("span", time))));
  fill($("#readout"), all[chosenBar] ? readout(all[chosenBar]) : legend(all[0]));
}

const legend = ({ step }) => [
  el("span.key.answered", "Admitted"),
  el("span.key.refused", "Refused"),
  faint(step === 1 ? "Calls a minute" : `Calls in ${step} minutes`),
];

const readout = ({ at, calls, reasons }) => [
  el("b", `${clock(at, "short")}: ${counted(calls, "call")}`),
  ...Object.entries(reasons).map(([reason, count]) => el("span.key.refused", `${number(count)} ${reason}`)),
];

function chooseBar(index) {
  if (index === chosenBar) return;
  chosenBar = index;
  drawChart();
}

$("#chart").addEventListener("pointermove", ({ target }) => {
  const bar = target.closest("[data-bar]");
  chooseBar(bar && Number(bar.dataset.bar));
});
$("#chart").addEventListener("keydown", (event) => {
  const last = bars().length - 1;
  const from = chosenBar ?? last + 1;
  const next = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  chooseBar(Math.max(0, Math.min(last, next)));
});
for (const leaving of ["pointerleave", "blur"]) $("#chart").addEventListener(leaving, () => chooseBar(null));
