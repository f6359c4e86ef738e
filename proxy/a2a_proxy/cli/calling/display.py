"""Prints the output of `send`.

A peer's text is quoted and escaped, so it cannot control the terminal or be mistaken for the command's own.
"""

import json
from typing import Any

import typer

from a2a_proxy.cli.calling.reading import Turn
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.text import escaped

QUOTE = "> "

_PEER = {True: "verified: it showed the key of its DID", False: "not verified: it showed no key"}
_ANSWER = {
    True: "verified: signed by that DID",
    False: "NOT verified: the peer signs, and no valid signature covers this",
    None: "not verified: it is unsigned",
}
_UNCHECKED = "unchecked: no signature arrived to vouch for it"


class Readable:
    def __init__(self) -> None:
        self._shown: list[str] = []

    def event(self, turn: Turn) -> None:
        """Prints the pieces that are new."""
        texts, known = [piece.text for piece in turn.pieces], len(self._shown)
        for piece in turn.pieces[known if texts[:known] == self._shown else 0 :]:
            start = QUOTE if not self._shown else "" if piece.continues else f"\n{QUOTE}"
            lines = piece.text.replace("\r\n", "\n").split("\n")
            typer.echo(start + f"\n{QUOTE}".join(map(escaped, lines)), nl=False)
            self._shown = texts

    def end(self, turn: Turn) -> None:
        self.event(turn)
        if self._shown:
            typer.echo("\n")
        trust, verified = turn.trust, turn.trust.get("responseVerified")
        answered = turn.result is not None or verified is not None
        facts = {
            "Agent": _agent(trust),
            "Peer": answered and _PEER[trust["didVerified"]],
            "Answer": answered and _answer(turn),
            "State": turn.state,
            "Task": turn.task,
            "Context": turn.context,
            "Asks for": turn.flow and json.dumps(turn.flow, ensure_ascii=False),
        }
        for label, value in facts.items():
            if value:
                typer.echo(f"{label + ':':10}{escaped(value)}")
        if turn.error or turn.refusal:
            typer.echo(
                f"{'Refused' if turn.refusal else 'Error'}: {escaped(turn.error or turn.refusal or '')}",
                err=True,
            )


class AsJson:
    """One line for each event of a stream, and one for the whole."""

    def event(self, turn: Turn) -> None:
        typer.echo(json.dumps({"event": turn.result}))

    def end(self, turn: Turn) -> None:
        typer.echo(json.dumps(turn.to_json()))


def _answer(turn: Turn) -> str:
    """A stream's signature comes last, and an early refusal has none. Neither shows a false one."""
    verified = turn.trust["responseVerified"]
    is_false = (turn.refusal or turn.error or "").startswith(Reason.RESPONSE_NOT_VERIFIED)
    return _UNCHECKED if verified is False and not is_false else _ANSWER[verified]


def _agent(trust: dict[str, Any]) -> str:
    if not (did := trust.get("agentDid")):
        return ""
    name, score = trust["agentName"], trust["trustScore"]
    named = did if name == did else f"{did} ({name})"
    return f"{named}, no trust score" if score is None else f"{named}, trust score {score}"
