// Recent refusals, with their causes. They include those of strangers, which leave no receipt.

import { clipped, code, el, empty, faint, none, note, pairs, table, tag } from "./elements.js";
import { Feed } from "./feed.js";
import { filterInWords } from "./filters.js";
import { copierIfUnnamed, party, whole, wholeParty } from "./names.js";
import { reason, wouldRefuse } from "./outcome.js";
import { drawOptional } from "./section.js";
import { calleeOf } from "./steps.js";
import { isFiltered, jump, link, only, opened, query, view } from "./view.js";
import { moment, number, shortened } from "./words.js";

const [FEW, MANY] = [5, 200];

export const refusals = new Feed(({ party, agent, outcome, request, more }) => {
  const isOfReceipts = isFiltered(["task", "context", "user", "txn"]); // The list has none of these.
  return !isOfReceipts && `refusals?${query({ party, agent, outcome, request, limit: more ? MANY : FEW })}`;
});

const keyOf = ({ side, request_id, at }) => `${side} ${request_id} ${at}`;
const verdict = ({ outcome, waived }) => (waived ? wouldRefuse(outcome) : reason(outcome));
const unverified = ({ caller, verified }) =>
  caller && !verified && [" ", tag("unverified", "The call gives this name, and the proxy did not confirm it")];
const source = (setting, line) => setting && [code(setting), line ? [" at ", code(line)] : ", by default"];

export function drawRefusals() {
  drawOptional("refusals", refusals, refusalTable, refusals.isWanted && (isFiltered() || Boolean(view().more)));
}

function refusalTable({ items, total, problem: isPartial }) {
  const isCut = total > items.length;
  return [
    isPartial && note("While the store is down, these are only the refusals of the replica that serves this page."),
    items.length
      ? table(["Time", "Caller", "Callee", "Why", "Request"], items, keyOf, cells)
      : note(isFiltered() ? `No recent refusal has ${filterInWords()}.` : "Nothing was refused lately."),
    view().more && isCut && note(`These are the newest ${MANY} of ${number(total)}. Filter to find an older one.`),
    (view().more || isCut) &&
      el(
        "nav.pages",
        { "aria-label": "Length of the list" },
        view().more ? jump("refusals", "more", { more: null }, "Fewer") : link("more", { more: 1 }, "More"),
      ),
  ];
}

function cells(refusal) {
  const [{ at, caller, agent, setting, line, rule, request_id }, callee] = [refusal, calleeOf(refusal)];
  return [
    link("time", opened({ refusal: request_id, at }), moment(at)),
    [
      caller ? jump("refusals", "caller", only({ party: caller }), party(caller)) : party(caller),
      copierIfUnnamed(caller),
      unverified(refusal),
    ],
    callee ? party(callee) : agent ? clipped(agent) : none(),
    [
      verdict(refusal),
      el("p.cause", briefCause(refusal)),
      setting && el("p.cause.faint", source(setting, line?.split("/").at(-1)), rule && [": ", code(rule)]),
    ],
    el("code", { title: request_id }, shortened(request_id, 24)),
  ];
}

/** Gives the cause with the name of a proved caller in place of its DID. */
function briefCause({ detail, caller, verified }) {
  return verified && detail?.startsWith(`${caller} `) ? [party(caller), detail.slice(caller.length)] : detail;
}

export const refusalView = {
  feed: new Feed(({ refusal }) => refusal && `refusals?${query({ request: refusal })}`),
  title: () => "Refusal",
  render({ items }) {
    const chosen = items.filter(({ at }) => !view().at || String(at) === view().at);
    return chosen.length
      ? chosen.map(explanation)
      : empty("This refusal is no longer among the recent ones. The log has it.");
  },
};

function explanation(refusal) {
  const [{ at, caller, request_id }, callee] = [refusal, calleeOf(refusal)];
  return el(
    "article",
    el("p.spread", verdict(refusal), faint(moment(at))),
    el("p.lead", refusal.detail),
    el(
      "dl.fields",
      pairs({
        Setting: source(refusal.setting, refusal.line),
        Rule: code(refusal.rule),
        Caller: [wholeParty(caller), unverified(refusal)],
        Callee: callee && wholeParty(callee),
        "Local agent": code(refusal.agent),
        Side: refusal.side,
        Operation: code(refusal.operation),
        Status: !refusal.waived && code(refusal.status),
        Request: whole(request_id),
        Receipt: refusal.has_receipt ? jump("receipts", "receipt", only({ request: request_id }), "Find it") : "None",
      }),
    ),
  );
}
