// The table of receipts, and one task's timeline.

import { $, el, empty, faint, fill, none, pairs, present, table } from "./elements.js";
import { agents, didOf, feeds, party } from "./feeds.js";
import { FILTERS, link, only, view } from "./view.js";
import { clock, duration, shortened } from "./words.js";

const STEP_FIELDS = {
  task: "Task", context: "Context", message: "Message", skill: "Skill", user: "User", via: "Via", grant: "Grant",
  charged: "Charged", would_refuse: "Would refuse", events: "Events", method: "Identified by", request_id: "Request",
  rule: "Rule", approved_by: "Approved by", push: "Notification",
  changed_by: "Changed by", reason: "Reason", until: "Until",
  txn: "Transaction", parent: "Serves", translated_from: "Translated from", translated_to: "Translated to",
};

const iso = (at) => new Date(at).toISOString();
const moment = (at) => el("time", { datetime: iso(at), title: iso(at) }, clock(at));
const callee = (receipt) => (receipt.peer || receipt.callee ? party(receipt.peer || receipt.callee) : none());
const subject = (user) => el("code", { title: user }, shortened(user.slice(user.indexOf("#") + 1), 15));
const action = ({ operation, part }) => [operation ?? "HTTP", !["answer", "push"].includes(part) && el("span.tag", `stream ${part}`)];

function outcome({ outcome, state, would_refuse, late }) {
  if (outcome === "CHANGED") return el("span.key", "changed");
  if (outcome === "CALLER_LEFT") return el("span.key", "caller left");
  if (!["ANSWERED", "ACCEPTED"].includes(outcome)) return el("code.key.refused", outcome);
  const waived = would_refuse && el("span.tag", { title: would_refuse }, "would refuse");
  const unseen = late && el("span.tag", { title: "The caller had left or timed out" }, "late");
  return el("span.key.answered", shortened(state ?? "answered", 24), waived, unseen);
}

export function receiptTable({ items, cursor }) {
  if (!items.length) {
    if (cursor) return empty("No match yet. Choose Older to search further.");
    const lead = FILTERS.some((name) => view()[name]) ? "No receipt matches." : "No receipts yet.";
    return empty(`${lead} A caller that fails to prove who it is leaves none, and is only counted and logged.`);
  }
  return table(["Time", "Caller", "Callee", "Operation", "Outcome", "Charged", "Task"], items.map((receipt) => {
    const { at, caller, user, task, chain, seq } = receipt;
    const key = `${chain}-${seq}`;
    return [
      link(key, { receipt: key, at: iso(at) }, moment(at)),
      el("span",
        caller ? link(`${key} caller`, { caller, cursor: null }, party(caller)) : party(caller),
        user && user !== caller && [faint(" for "), link(`${key} user`, { user, cursor: null }, subject(user))]),
      callee(receipt),
      action(receipt),
      outcome(receipt),
      receipt.charged ?? none(),
      task ? link(`${key} task`, { timeline: task }, el("code", { title: task }, shortened(task, 15))) : none(),
    ];
  }));
}

export function drawPages() {
  const { cursor } = feeds.receipts.data ?? {};
  fill($("#pages"),
    FILTERS.some((name) => view()[name]) && link("clear", only({}), "Clear filters"),
    view().cursor && link("newest", { cursor: null }, "Newest"),
    cursor && link("older", { cursor }, "Older"));
}

export function drawChoices() {
  const offer = (id, values) => fill($(id), values.map((value) => el("option", { value })));
  const all = [...agents.values()];
  offer("#caller-choices", all.map(({ did, name }) => (didOf(name) === did ? name : did)));
  offer("#agent-choices", all.filter(({ own }) => own).map(({ own }) => own.name));
  offer("#outcome-choices", ["ANSWERED", "REFUSED", ...Object.keys(feeds.traffic.data?.refusals ?? {})]);
}

export function stepList({ items, cursor }) {
  const { timeline, receipt: wanted } = view();
  const receipts = items.filter(({ chain, seq }) => timeline || `${chain}-${seq}` === wanted).reverse();
  if (!receipts.length) return empty("The store has no such receipt. It may have been pruned.");
  return [
    timeline && cursor && el("p.note", `The last ${receipts.length} steps. "receipts replay" shows all.`),
    el("ol.steps", receipts.map((receipt) => step(receipt, receipt.at - receipts[0].at))),
  ];
}

function step(receipt, elapsed) {
  const inTitle = view().timeline && "task";
  const shown = Object.entries(STEP_FIELDS).filter(([name]) => name in receipt && name !== inTitle);
  const side = { a2a_send: "sent", a2a_receive: "received" }[receipt.action];
  const when = el("span.faint", moment(receipt.at), elapsed > 0 && ` +${duration(elapsed)}`);
  const how = faint([side, receipt.binding, receipt.version].filter(present).join(" · "));
  return el("li",
    el("p", el("b", action(receipt)), outcome(receipt), when),
    el("p", el("span", party(receipt.caller), " → ", callee(receipt)), how),
    el("dl", pairs(shown.map(([name, label]) => [label, el("code", [receipt[name]].flat().join(", "))]))));
}
