// The table of receipts, with one row for both sides of a call.

import { clipped, el, empty, faint, none, table, tag } from "./elements.js";
import { Feed } from "./feed.js";
import { filterInWords } from "./filters.js";
import { copierIfUnnamed, party } from "./names.js";
import { outcome } from "./outcome.js";
import { cursorIn, pager } from "./pager.js";
import { refusals } from "./refusals.js";
import { drawSection } from "./section.js";
import { calleeOf, keyOf, steps } from "./steps.js";
import { filters, isFiltered, jump, link, only, opened, query, view } from "./view.js";
import { iso, moment, shortened } from "./words.js";

const PAGE = 30;
const COLUMNS = ["Time", "Caller", "Callee", "Operation", "Outcome", "Charged", "Task"];

const receipts = new Feed((view) => `receipts?${query({ ...filters(view), cursor: cursorIn("cursor"), limit: PAGE })}`);

export function drawReceipts() {
  drawSection("receipts", receipts, ({ items, cursor }) => [
    items.length ? table(COLUMNS, steps(items.toReversed()).reverse(), keyOf, cells) : empty(whyEmpty(cursor)),
    pager("receipts", "cursor", cursor, ["Newest", "Newer", "Older"]),
  ]);
}

function whyEmpty(cursor) {
  if (cursor) return "No match yet. Choose Older to search further.";
  if (view().cursor) return "There is nothing older.";
  const refused = refusals.data?.items ?? [];
  if (refused.length && !refused.some((each) => each.has_receipt)) return "The refusals above left no receipt.";
  if (!isFiltered()) return "No receipts yet.";
  const hint = isFiltered(["request", "task", "context", "user", "txn"]) ? " An id or a user must be given whole." : "";
  const { task } = view();
  const archived = task && link("archived", opened({ conversation: task }), "Look for its conversation in the archive.");
  return el("span", `No receipt in the store has ${filterInWords()}.${hint}`, task && " ", archived);
}

export const action = ({ operation, part }) => [
  clipped(operation ?? "HTTP"),
  !["answer", "push"].includes(part) && [" ", tag(`stream ${part}`)],
];

// A change such as a revocation is no call, so one that names no caller is not anonymous.
export const caller = (step) => (step.caller || step.action !== "trust_change" ? party(step.caller) : none());
export const callee = (step) => (calleeOf(step) ? party(calleeOf(step)) : none());

function cells(step) {
  const { at, user, task, txn } = step;
  const narrow = (name, id) => jump("receipts", name, only({ ...view(), [name]: id }), party(id));
  return [
    link("time", opened({ receipt: keyOf(step), at: iso(at) }), moment(at)),
    [
      el("span", step.caller ? narrow("party", step.caller) : caller(step), copierIfUnnamed(step.caller)),
      user && user !== step.caller && [faint(" for "), narrow("user", user)],
    ],
    [callee(step), copierIfUnnamed(calleeOf(step))],
    [action(step), txn && [" ", link("tree", opened({ tree: txn, at }), tag("tree", "Show the tree of calls"))]],
    outcome(step),
    step.charged ?? none(),
    task ? link("task", opened({ timeline: task }), el("code.clipped", { title: task }, shortened(task, 15))) : none(),
  ];
}
