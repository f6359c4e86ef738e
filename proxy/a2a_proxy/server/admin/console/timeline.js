// One receipt, or all those of a task, with their fields.

import { code, el, empty, faint, pairs, present, tag } from "./elements.js";
import { Feed } from "./feed.js";
import { whole, wholeParty } from "./names.js";
import { outcome } from "./outcome.js";
import { cursorIn, pager } from "./pager.js";
import { action, callee, caller } from "./receipts.js";
import { calleeOf, keyOf, recordedAs, steps } from "./steps.js";
import { choice, link, opened, query, view } from "./view.js";
import { duration, moment, number } from "./words.js";

const MAX_RECEIPTS = 1000;
const PRUNED = "It may have been pruned, and the receipts commands also read the archive.";

const FIELDS = {
  context: "Context",
  message: "Message",
  skill: "Skill",
  user: "User",
  via: "Via",
  grant: "Grant",
  charged: "Charged",
  events: "Events",
  method: "Identified by",
  request_id: "Request",
  rule: "Rule",
  approved_by: "Approved by",
  push: "Notification",
  changed_by: "Changed by",
  reason: "Reason",
  until: "Until",
  parent: "Serves",
  translated_from: "Translated from",
  translated_to: "Translated to",
};

export const receiptView = {
  feed: new Feed(({ receipt, at }) => receipt && `receipts?${query({ since: at, until: at, limit: MAX_RECEIPTS })}`),
  title: () => "Receipt",
  render({ items }) {
    const [step] = steps(items.filter((receipt) => keyOf(receipt) === view().receipt));
    if (!step) return empty("The store has no such receipt. ", PRUNED);
    return el(
      "ol.steps",
      entry([step], step.at, {
        Caller: step.caller && wholeParty(step.caller),
        Callee: calleeOf(step) && wholeParty(calleeOf(step)),
        Task: step.task && link("task", opened({ timeline: step.task }), code(step.task)),
        Bodies: step.bodies && link("said", opened({ said: step.request_id }), "Read what was said"),
      }),
    );
  },
};

export const timelineView = {
  feed: new Feed(({ timeline: task }) => {
    return task && `receipts?${query({ task, order: "oldest", cursor: cursorIn("steps"), limit: MAX_RECEIPTS })}`;
  }),
  title: () => ["Task ", whole(view().timeline)],
  tabs() {
    const items = timelineView.feed.data?.items; // If the store has none, the archive may.
    return items && (!items.length || items.some((receipt) => receipt.bodies)) && taskTabs(view().timeline);
  },
  render({ items, cursor }) {
    const all = steps(items);
    return [
      all.length
        ? el(
            "ol.steps",
            runs(all).map((run) => entry(run, all[0].at)),
          )
        : empty("The store has no receipt of this task. ", PRUNED),
      pager("detail", "steps", cursor, ["First", "Earlier", "Later"]),
    ];
  },
};

export const taskTabs = (task) =>
  el(
    "nav",
    { "aria-label": "Views of the task" },
    choice(Boolean(view().timeline), "timeline", opened({ timeline: task }), "Timeline"),
    choice(Boolean(view().conversation), "conversation", opened({ conversation: task }), "Conversation"),
  );

/** Groups the polls that follow each other and found nothing new. */
function runs(all) {
  const gist = (step) =>
    JSON.stringify(["operation", "caller", "outcome", "state", "error", "would_refuse"].map((name) => step[name]));
  const found = [];
  for (const step of all) {
    const run = found.at(-1);
    if (run && step.operation === "GetTask" && gist(step) === gist(run[0])) run.push(step);
    else found.push([step]);
  }
  return found;
}

function entry(run, start, moreFields = {}) {
  const [step] = run;
  const fields = Object.entries(FIELDS).map(([name, label]) => [label, code([step[name]].flat().join(", "))]);
  const how = [recordedAs(step), step.binding, step.version].filter(present).join(" · ");
  return el(
    "li",
    { "data-key": keyOf(step) },
    el(
      "p.spread",
      el("b", action(step), run.length > 1 && [" ", tag(`${number(run.length)} times`)]),
      outcome(step),
      faint(moment(step.at), step.at > start && ` +${duration(step.at - start)}`),
    ),
    el("p.spread", el("span", caller(step), " → ", callee(step)), faint(how)),
    step.detail && el("p.lead", step.detail),
    el(
      "dl.fields",
      pairs(
        run.length > 1
          ? { "Last time": moment(run.at(-1).at) }
          : {
              ...moreFields,
              ...Object.fromEntries(fields),
              Transaction: step.txn && link("tree", opened({ tree: step.txn, at: step.at }), code(step.txn)),
            },
      ),
    ),
  );
}
