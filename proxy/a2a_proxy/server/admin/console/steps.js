// Joins receipts into steps. A call between two agents of one store leaves a receipt on each side.

const SIDES = { a2a_send: "sent", a2a_receive: "received" };

export const keyOf = ({ chain, seq }) => `${chain}-${seq}`;

/** Takes receipts oldest first. A step has the fields of both its `sides`, with the sender's listed first. */
export function steps(receipts) {
  const [all, unpaired] = [[], new Map()];
  for (const receipt of receipts) {
    const { call, push, callee, part, events, late, action } = receipt;
    const name = (side) => JSON.stringify([call, push, callee, part, events, late, side]);
    const other = unpaired.get(name(action === "a2a_send" ? "a2a_receive" : "a2a_send"));
    if ((call || push) && other?.length === 1) {
      other.splice(action === "a2a_send" ? 0 : 1, 0, receipt);
    } else {
      all.push([receipt]);
      if (unpaired.get(name(action))?.length !== 1) unpaired.set(name(action), all.at(-1)); // Later ones are replays.
    }
  }
  return all.map(joined);
}

/** The receiver knows more, but a sender that did not take the answer has the last word on the outcome. */
function joined(sides) {
  const [first, last] = [sides[0], sides.at(-1)];
  const ending =
    first.outcome === last.outcome || first.outcome === "ANSWERED"
      ? {}
      : { outcome: first.outcome, detail: first.detail };
  return { ...first, ...last, ...ending, sides };
}

export const recordedAs = ({ sides }) => sides.map(({ action }) => SIDES[action]).join(" and ");
export const calleeOf = ({ peer, callee }) => peer ?? callee;
