// The chart of calls over time. A pointer, a finger or the arrow keys choose a bar.

import { $, el, empty, faint, sized } from "./elements.js";
import { fill } from "./fill.js";
import { period, PERIODS } from "./view.js";
import { clock, counted, number, sum, TO_THE_MINUTE } from "./words.js";

const chart = $("#chart");
export const isNarrow = matchMedia("(max-width: 44rem)");

let bars = [];
let chosen = null;

export function drawChart(timeline, placeholder) {
  bars = timeline ? barsOf(timeline) : [];
  if (bars.some((bar) => bar.calls)) return drawBars();
  bars = [];
  fill(chart, timeline ? empty(`No calls in the last ${PERIODS[period()].replace(/^1 /, "")}.`) : placeholder);
  fill($("#readout"));
}

function barsOf(timeline) {
  const step = Math.ceil(timeline.length / (isNarrow.matches ? 15 : 60)); // A finger needs wider bars.
  return Array.from({ length: timeline.length / step }, (_, index) => {
    const minutes = timeline.slice(index * step, (index + 1) * step);
    const total = (name) => sum(minutes, (minute) => minute[name]);
    const byReason = (name) => {
      const counts = {};
      for (const [reason, count] of minutes.flatMap((minute) => Object.entries(minute[name]))) {
        counts[reason] = (counts[reason] ?? 0) + count;
      }
      return Object.entries(counts);
    };
    const [calls, refused, errors] = ["calls", "refused", "errors"].map(total);
    return {
      at: minutes[0].at,
      step,
      calls,
      refused,
      errors,
      reasons: byReason("refusals"),
      waived: byReason("wouldRefuse"),
    };
  });
}

/** Returns a round number that is at least `most`, and whose half is whole. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= most && top % 2 === 0);
}

function drawBars() {
  const top = ceiling(Math.max(...bars.map((bar) => bar.calls)));
  const piece = (tone, count) => count > 0 && sized(el(`i.${tone}`), count / top);
  const column = ({ calls, refused, errors }, index) =>
    el(
      index === chosen ? "div.chosen" : "div",
      piece("refused", refused),
      piece("failed", errors),
      piece("answered", calls - refused - errors),
    );
  const times = [bars[0], bars[bars.length >> 1]].map((bar) => clock(bar.at, TO_THE_MINUTE));
  fill(
    chart,
    el(
      "div.scale",
      [top, top / 2, 0].map((value) => el("span", number(value))),
    ),
    el("div.bars", bars.map(column)),
    el(
      "div.times",
      [...times, "now"].map((time) => el("span", time)),
    ),
  );
  fill($("#readout"), bars[chosen] ? readout(bars[chosen]) : legend(bars[0]));
}

const legend = ({ step }) => [
  el("span.key.answered", "Admitted"),
  bars.some((bar) => bar.errors) && el("span.key.failed", "Agent error"),
  el("span.key.refused", "Refused"),
  faint(step === 1 ? "Calls a minute" : `Calls in ${step} minutes`),
];

const readout = ({ at, calls, errors, reasons, waived }) => [
  el("b", `${clock(at, TO_THE_MINUTE)}: ${counted(calls, "call")}`),
  errors > 0 && el("span.key.failed", counted(errors, "agent error")),
  reasons.map(([reason, count]) => el("span.key.refused", `${number(count)} ${reason}`)),
  waived.map(([reason, count]) => el("span.key.waived", `${number(count)} would refuse ${reason}`)),
];

function choose(index) {
  if (!bars.length) return;
  chosen = index === null ? null : Math.max(0, Math.min(bars.length - 1, index));
  drawBars();
}

function point({ clientX }) {
  const box = $(".bars")?.getBoundingClientRect();
  if (box) choose(Math.floor(((clientX - box.left) / box.width) * bars.length));
}

chart.addEventListener("pointerdown", point);
chart.addEventListener("pointermove", point);
// A finger leaves as soon as it has tapped, so its choice stays until the chart loses the focus.
chart.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && choose(null));
chart.addEventListener("blur", () => choose(null));
chart.addEventListener("keydown", (event) => {
  const from = chosen ?? bars.length;
  const next = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: bars.length }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  choose(next);
});
