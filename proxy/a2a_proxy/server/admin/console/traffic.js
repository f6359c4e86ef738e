// Totals, and refusals by reason.

import { drawChart, isNarrow } from "./chart.js";
import { $, el, empty, none, note, pairs, sized } from "./elements.js";
import { Feed } from "./feed.js";
import { fill } from "./fill.js";
import { drawState, placeholder } from "./section.js";
import { choice, jump, only, period, PERIODS } from "./view.js";
import { duration, number, sum } from "./words.js";

export const traffic = new Feed(() => `stats?minutes=${period()}`);

export function drawTraffic() {
  const stats = traffic.data;
  drawState("traffic", traffic);
  fill(
    $("#periods"),
    Object.entries(PERIODS).map(([minutes, label]) => choice(minutes === period(), minutes, { minutes }, label)),
  );
  fill($("#totals"), pairs(totals(stats)));
  fill(
    $("#reasons"),
    stats && [
      stats.refused > 0 && [el("h3", "Refusals by reason"), reasonList("refused", stats.refusals, "")],
      waived(stats) > 0 && [
        el("h3", "Audit mode would refuse"),
        reasonList("waived", stats.wouldRefuse, "would refuse "),
      ],
      stats.refused + waived(stats) === 0 && empty("Nothing was refused."),
    ],
  );
  fill(
    $("#partial"),
    stats?.problem &&
      note("While the store is down, these are only the newest counts of the replica that serves this page."),
  );
  drawChart(stats?.timeline, placeholder(traffic));
}

const waived = ({ wouldRefuse }) => sum(Object.values(wouldRefuse), (count) => count);

function totals(stats) {
  if (!stats) return { Calls: none(), Refused: none(), Median: none(), "99th percentile": none() };
  const within = (ms) => (ms ? `≤ ${duration(ms)}` : none());
  const part = (count, section, outcome) =>
    count > 0 && [
      jump(section, outcome, only({ outcome }), number(count)),
      el("small", ` ${((100 * count) / stats.calls).toFixed(1)}%`),
    ];
  return {
    Calls: number(stats.calls),
    Refused: part(stats.refused, "refusals", "refused") || "0",
    "Would refuse": part(waived(stats), "refusals", "would refuse"),
    "Agent errors": part(stats.errors, "receipts", "agent error"),
    Median: within(stats.latencyMs.p50),
    "99th percentile": within(stats.latencyMs.p99),
  };
}

function reasonList(tone, counts, prefix) {
  const total = sum(Object.values(counts), (count) => count);
  return el(
    `ul.${tone}`,
    Object.entries(counts).map(([reason, count]) => {
      const row = jump(
        "refusals",
        reason,
        only({ outcome: prefix + reason }),
        el("code", reason),
        el("span", number(count)),
      );
      return el("li", { "data-key": reason }, sized(row, count / total));
    }),
  );
}

isNarrow.addEventListener("change", drawTraffic);
