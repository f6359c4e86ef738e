"""Turns one call into conversation items, from the receipts that both sides have of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from operator import eq

import orjson

from a2a_proxy.receipts.conversation import basis, parts, reading
from a2a_proxy.receipts.conversation.basis import CheckedReceipt
from a2a_proxy.receipts.conversation.folding import Folding
from a2a_proxy.receipts.conversation.holding import HeldBody
from a2a_proxy.receipts.conversation.model import ABSENCES, Basis, ConversationItem, Role, Setting, ShownPart
from a2a_proxy.receipts.conversation.reading import Saying
from a2a_proxy.receipts.model import ACCEPTED, ANSWERED, CALLER_LEFT, UNDELIVERED
from a2a_proxy.receipts.trace.hop import Hop, first_text
from a2a_proxy.wire.cards import members
from a2a_proxy.wire.operations import HTTP_REQUEST
from a2a_proxy.wire.refusal import quoted
from a2a_proxy.wire.traffic import SWITCHING

Receipts = Sequence[CheckedReceipt]

_PLAIN = re.compile(r"(?:HTTP |gRPC )?[\w./:-]{1,64}", re.ASCII)
_NOT_REFUSED = (ANSWERED, ACCEPTED, CALLER_LEFT, UNDELIVERED)
_HASHES = ("answer_hash", "events_hash", "push_hash")
_CIRCUMSTANCES = {
    "peer": "the agent is a gateway, and passed it to {}",
    "approved_by": "it was approved by {}",
    "would_refuse": "audit mode waived the refusal {}",
}


class Narration:
    def __init__(self, receipts: Receipts, folding: Folding) -> None:
        self._all, self._sound = receipts, [each for each in receipts if not each.fault]
        self._folding = folding
        requests = {each.text("request_hash") for each in self._sound} - {""}
        self._is_call_shown = len(requests) == 1 and any(each.shows_its_call for each in self._sound)
        self._hop = hop = Hop.of(receipts)
        self._task, part = hop.said("task"), hop.said("part")
        self._setting = Setting(
            *(hop.caller or "anonymous", hop.said("callee") or "unknown", hop.user),
            *(hop.said("operation"), hop.said("request_id"), part == "push"),
        )
        # Chunks are joined within a stream, and within the notifications that one call asked for.
        self._source: Hashable = {"answer": "whole answers", "push": self._setting}.get(part, self)
        self._at = self._since = hop.at  # These are the times of what is being told, and of the last step.
        self._events: Sequence[HeldBody] = ()  # These have been told.
        self._notifications: set[HeldBody] = set()
        self._absent = ""

    def tell(self, asked_at: int) -> None:
        if not self._setting.is_push:
            self._at = asked_at
            hashed = [each for each in self._sound if each.text("request_hash")] or self._sound
            for receipts in _grouped(hashed, lambda each: each.text("request_hash")):
                self._request(receipts)
        steps = _grouped(self._sound, _step_name)
        for step in steps:
            self._at = step[0].receipt["at"]
            if step[0].text("part") != "open" or step is steps[-1]:
                self._step(step)
            self._since = self._at = step[0].receipt["at"]
        for cause, receipts in self._faults():
            self._fail(cause, receipts)
        for doubt in self._doubts():
            self._add(Saying("gap"), "agent", basis.word(self._all), doubt)
        if not self._setting.is_push:
            self._folding.end(self._source)

    def _request(self, receipts: Receipts) -> None:
        """`receipts` are those that have one `request_hash`."""
        holder = next((each for each in receipts if each.bodies("request")), None)
        saying, envelope = Saying("call", id=first_text(receipts, "message")), ""
        data = holder.bodies("request")[0].data if holder else b""
        if holder:
            asked = reading.request(holder.receipt, data)
            saying = asked.saying
            if asked.envelope and (envelope := first_text(receipts, basis.ENVELOPE)):
                payload = members(orjson.loads(envelope).get("payload"))
                if asked.envelope() != (payload.get("messageId"), payload.get("partsDigest")):
                    self._fail("the message's parts are not those that its envelope signs", receipts)
                    return
        rests_on, operation = (
            basis.of_request(receipts, self._setting.caller, envelope),
            self._setting.operation,
        )
        named = {reading.signed_operation(each.receipt, data) for each in receipts} - {"", operation}
        if named and operation != HTTP_REQUEST.name:  # The caller signed something else than is shown.
            rests_on = basis.word(receipts)
        item = self._item(saying, "caller", rests_on)
        item.notes += [
            text.format(said) for name, text in _CIRCUMSTANCES.items() if (said := self._hop.said(name))
        ]
        if not holder:
            self._say_absent(item, receipts)
        if item.kind == "message":
            self._folding.add_request(item)
            return
        is_socket = any(each.receipt.get("status") == SWITCHING for each in receipts)
        item.title = "WebSocket" if is_socket else _plain(self._setting.operation)
        self._folding.add(item)

    def _step(self, step: Receipts) -> None:
        """Tells what some receipts that agree add to the call."""
        holder = max(step, key=lambda each: len(each.kept.bodies))
        receipt, is_refused = holder.receipt, holder.text("outcome") not in _NOT_REFUSED
        is_hashed = any(name in receipt for name in (*_HASHES, "websocket"))
        cause: tuple[Sequence[ShownPart], Basis] = (), basis.word(step)
        for proof, sayings in self._sayings(holder):
            rests_on = self._basis(step, proof, receipt.get("status"))
            for saying in sayings:
                if not (is_refused and saying.kind == "error"):
                    self._say(saying, rests_on, step)
                elif saying.parts:
                    cause = saying.parts, rests_on
        self._frames(holder, basis.word(step))
        if not (holder.kept.bodies and is_hashed):
            self._from_receipts(step, has_body=is_hashed)
        elif (status := receipt.get("final_status")) and not is_refused:
            self._add(Saying("error", id=f"gRPC {status}"), "agent", self._basis(step, "seal_proof"))
        if is_refused:
            self._refusal(step, *cause)
        elif receipt["outcome"] == UNDELIVERED:
            self._add(Saying("gap"), "agent", basis.word(step), "it was not delivered")
        elif receipt["outcome"] == CALLER_LEFT:
            self._add(Saying("gap"), "caller", basis.word(step), "the caller left")

    def _basis(self, step: Receipts, proof: str, status: int | None = None) -> Basis:
        """A proof covers only its own kind of body, and an answer's also the status that it is read by."""
        if proof == "answer_proof":
            step = [each for each in step if each.receipt.get("status") == status]
        if proof == "push_proof" or self._is_call_shown:
            return basis.of_answer(step, proof, self._setting.callee)
        return basis.word(step)

    def _sayings(self, holder: CheckedReceipt) -> Iterator[tuple[str, list[Saying]]]:
        """Yields what each body says, with the proof that may cover it, and sets its time.

        An event has no receipt, so it goes between two by the agent's own clock.
        """
        receipt, sealed_at = holder.receipt, self._at
        for body in holder.bodies("answer"):
            yield "answer_proof", reading.answer(receipt, body.data, receipt.get("status"))
        for body in set(holder.bodies("notification")) - self._notifications:
            self._notifications.add(body)
            yield "push_proof", reading.notification(body.data)
        events = holder.bodies("event")
        told = sum(takewhile(bool, map(eq, events, self._events)))
        if told < len(events):
            self._events, self._at = events, self._since
        for number, event in enumerate(events[told:], told + 1):
            sayings = reading.answer(receipt, event.data)
            stated = max((_milliseconds(each.stamp) for each in sayings), default=0)
            self._at = sealed_at if number == len(events) else min(max(self._at, stated), sealed_at)
            yield "seal_proof", sayings

    def _say(self, saying: Saying, rests_on: Basis, step: Receipts) -> None:
        if saying.is_quoted:
            self._folding.add_message(self._item(saying, "caller", basis.quoted(rests_on)))
            return
        item = self._item(saying, "agent", rests_on)
        if any(each.receipt.get("late") for each in step):
            item.notes.append("it came after the caller had stopped waiting")
        if item.kind == "body":
            titles = {"answer": f"answer {step[0].receipt.get('status', '')}".strip(), "push": "notification"}
            item.title = titles.get(step[0].text("part"), "event")
        if item.kind == "message":
            self._folding.add_message(item)
        elif item.kind == "artifact":
            self._folding.add_artifact(item, saying.appends, self._source)
        else:
            self._folding.add(item)

    def _frames(self, holder: CheckedReceipt, rests_on: Basis) -> None:
        for body in holder.kept.bodies:
            party, _, frame = body.kind.partition(" ")
            if frame:
                saying = Saying("body", parts.of_bytes(body.data, is_binary=frame == "binary"))
                self._add(saying, "caller" if party == "caller" else "agent", rests_on, f"WebSocket {frame}")

    def _from_receipts(self, step: Receipts, has_body: bool) -> None:
        """Tells what receipts themselves say, where the answer is not at hand."""
        rests_on, absent = basis.word(step), _absence(step)
        if self._setting.is_push:
            self._say_absent(self._add(Saying("call"), "agent", rests_on, "notification"), step)
        elif has_body and absent and absent != self._absent:
            self._say_absent(self._add(Saying("gap"), "agent", rests_on, "the answer is not at hand"), step)
        if state := first_text(step, "state"):
            self._add(Saying("state", state=state), "agent", rests_on)
        if error := first_text(step, "error"):
            self._add(Saying("error", id=error), "agent", rests_on)

    def _refusal(self, step: Receipts, cause: Sequence[ShownPart], rests_on: Basis) -> None:
        detail, rule = first_text(step, "detail"), first_text(step, "rule")
        is_own = not cause and all(each.is_send and not each.text("answer_proof") for each in step)
        saying = Saying("refusal", cause or ([parts.of_text(detail)] if detail else []))
        title = f"refused: {_plain(step[0].text('outcome'))}"
        item = self._add(saying, "caller" if is_own else "agent", rests_on, title)
        if is_own:
            item.notes.append("the caller's own proxy recorded this refusal")
        if detail and not any(detail in each.text for each in saying.parts):
            item.notes.append(f"its receipt says: {detail}")
        if rule:
            item.notes.append(f"its receipt names the rule {quoted(rule)}")
        if (copies := sum(not each.is_send for each in step)) > 1:
            item.times, item.until = copies, step[-1].receipt["at"]

    def _faults(self) -> Iterator[tuple[str, Receipts]]:
        yield from ((cause, self._all) for cause in self._hop.faults)
        for receipts in _grouped(self._all, lambda each: each.kept.fault):
            if cause := receipts[0].kept.fault:
                yield cause, receipts
        if len({each.text("push_hash") for each in self._all}) > 1:
            yield "the two sides recorded a different `push_hash`", self._all

    def _doubts(self) -> Iterator[str]:
        yield from (doubt for doubt in self._hop.doubts if "WebSocket" in doubt)
        if all(each.kept.is_stranger for each in self._all):
            yield "none of the config's keys recorded this call"
        if all(each.text("part") == "open" for each in self._all):
            yield "its end is not on record, so no hash covers what followed its opening"

    def _fail(self, cause: str, receipts: Receipts) -> None:
        self._add(Saying("fault", [parts.of_text(cause)]), "agent", basis.false(receipts), "FAILED")

    def _say_absent(self, item: ConversationItem, receipts: Receipts) -> None:
        self._absent = item.absent = _absence(receipts)
        if item.absent:
            item.notes.append(ABSENCES[item.absent])

    def _item(self, saying: Saying, role: Role, rests_on: Basis) -> ConversationItem:
        is_error = saying.kind == "error"
        detail = saying.id if is_error else saying.name or saying.state
        title = f"{saying.kind}{':' if saying.state else ''} {_plain(detail)}" if detail else saying.kind
        return ConversationItem(
            *(self._at, saying.kind, role, title, rests_on, self._setting, saying.task or self._task),
            id="" if is_error else saying.id,
            state=saying.state,
            stamp=saying.stamp,
            parts=saying.parts,
            notes=[saying.note] if saying.note else [],
        )

    def _add(self, saying: Saying, role: Role, rests_on: Basis, title: str = "") -> ConversationItem:
        item = self._item(saying, role, rests_on)
        item.title = title or item.title
        self._folding.add(item)
        return item


def _grouped(
    receipts: Iterable[CheckedReceipt], name: Callable[[CheckedReceipt], Hashable]
) -> list[Receipts]:
    groups: defaultdict[Hashable, list[CheckedReceipt]] = defaultdict(list)
    for each in receipts:
        groups[name(each)].append(each)
    return list(groups.values())


def _step_name(checked: CheckedReceipt) -> Hashable:
    """Is equal in the two sides' receipts of one step, if they agree."""
    receipt = checked.receipt
    frames = sorted((party, str(each["hash"])) for party, each in receipt.get("websocket", {}).items())
    return *map(receipt.get, ("part", "outcome", "final_status", *_HASHES)), *frames


def _absence(receipts: Receipts) -> str:
    """That one side's bodies were erased tells more than that the other's are not at hand."""
    reasons = {each.kept.absent for each in receipts} - {""}
    return min(reasons, key=lambda each: (each in ("missing", "not recorded"), each), default="")


def _milliseconds(stamp: str) -> int:
    with suppress(ValueError, OverflowError, OSError):
        return int(datetime.fromisoformat(stamp).timestamp() * 1000)
    return 0


def _plain(word: str) -> str:
    """Quotes a stranger's word unless it is short and plain, so that it cannot pass for more of a title."""
    return word if _PLAIN.fullmatch(word) else quoted(word)
