// How a call ended, in words that the filter also takes.

import { el, tag } from "./elements.js";
import { shortened } from "./words.js";

const NEUTRAL = { CHANGED: "changed", CALLER_LEFT: "caller left" };
const FAILED = ["failed", "rejected"];

export const reason = (name) => el("code.key.refused", name);
export const wouldRefuse = (name) => el("span.key.waived", "would refuse ", el("code", name));

export function outcome(receipt) {
  return el(
    "span.outcome",
    ending(receipt),
    receipt.late && [" ", tag("late", "The caller had left or timed out")],
    receipt.would_refuse && [" ", wouldRefuse(receipt.would_refuse)],
  );
}

function ending({ outcome, state, error }) {
  if (Object.hasOwn(NEUTRAL, outcome)) return el("span.key", NEUTRAL[outcome]);
  if (!["ANSWERED", "ACCEPTED"].includes(outcome)) return reason(outcome);
  if (error) return el("span.key.failed", `agent error ${error}`);
  return el(
    FAILED.includes(state) ? "span.key.failed" : "span.key.answered",
    shortened(state ?? outcome.toLowerCase(), 24),
  );
}

/** The words that `outcome` can show, beside the reasons. */
export const OUTCOMES = [
  ...["answered", "refused", "would refuse", "agent error", "caller left", "late", "changed"],
  ...["completed", "working", "input-required", "canceled", ...FAILED],
];
