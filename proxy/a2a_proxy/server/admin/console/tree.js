// The tree of calls of one transaction, as far as this store has its receipts.

import { el, empty, faint, note, pairs, problem, tag } from "./elements.js";
import { Feed } from "./feed.js";
import { party, whole } from "./names.js";
import { outcome } from "./outcome.js";
import { action } from "./receipts.js";
import { link, opened, query, view } from "./view.js";
import { moment } from "./words.js";

const MAX_INDENT = 6;
const VERDICTS = {
  proved: ["proved", "The caller signed the call, and the callee its answer"],
  word: ["one side's word", "Only a receipt says so, and the signatures do not show all of it"],
  missing: ["no receipt here", "It is known only from a call that it led to"],
  false: ["false", "Its receipts or signatures contradict each other"],
};

export const treeView = {
  feed: new Feed(({ tree: txn, at }) => txn && `trees?${query({ txn, at })}`),
  title: () => ["Calls of transaction ", whole(view().tree)],
  render: ({ items, complete }) => [
    !complete && note("Only the receipts near that time were searched. “receipts trace” reads all."),
    items.length > 1 && note("Nothing ties these trees to each other. Anybody can reuse a transaction's id."),
    items.length ? items.map(tree) : empty("The store has no call of this transaction near that time."),
  ],
};

function tree({ calls }) {
  const user = calls.find((call) => call.user && call.verdict !== "false")?.user;
  return el(
    "article",
    el("dl.fields", pairs({ "For the user": user ? whole(user) : faint("none") })),
    el("ol.tree", calls.map(branch)),
  );
}

function branch(call) {
  const { caller, callee, user, verdict, receipts } = call;
  const last = receipts.findLast((receipt) => receipt.part !== "push");
  const task = receipts.find((receipt) => receipt.task)?.task;
  const node = el(
    "li",
    { "aria-level": call.depth + 1 },
    el(
      "p.spread",
      el("b", caller || last ? party(caller) : faint("unknown"), " → ", callee ? party(callee) : faint("unknown")),
      user && el("span", faint("for "), party(user)),
      faint(moment(call.at)),
    ),
    el(
      "p.spread",
      last && [el("span", action({ ...last, part: "answer" })), outcome(last)],
      task && link("task", opened({ timeline: task }), "Timeline"),
      tag(...VERDICTS[verdict]),
    ),
    call.faults.map((fault) => problem(fault)),
    call.notes.map((text) => el("p.cause.faint", text)),
  );
  node.style.setProperty("--depth", Math.min(call.depth, MAX_INDENT));
  return node;
}
