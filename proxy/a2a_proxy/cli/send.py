"""`a2a-proxy send`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.wire.bases import Base

FromOption = Annotated[
    str | None,
    typer.Option("--from", metavar="AGENT", help="The local agent that sends, if several have `targets`."),
]


def command(
    target: Annotated[str, typer.Argument(help="A DID, a registered agent's URL, or a capability.")],
    text: Annotated[str, typer.Argument(help="The message, or - to read it from standard input.")],
    config: ConfigOption = DEFAULT_CONFIG,
    sender: FromOption = None,
    stream: Annotated[bool, typer.Option("--stream", help="Print the answer as it arrives.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Poll the task until it ends or needs input.")] = False,
    skill: Annotated[str | None, typer.Option(metavar="ID", help="The skill to ask for.")] = None,
    context: Annotated[
        str | None, typer.Option(metavar="ID", help="The id of a context to continue.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="The id of a task that is waiting for this message.")
    ] = None,
    scope: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Remember the conversation under this name, as Trust-Scope does."),
    ] = None,
    delegation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A user's delegation, as `delegate` prints it.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long to wait before giving up, such as 30s.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Send a message to a peer, as a local agent would.

    Needs no running proxy. Exits with 1 for a refusal, an error, or a task that did not succeed.
    """
    from a2a_proxy.cli.calling import display, local
    from a2a_proxy.cli.calling.conversation import Conversation
    from a2a_proxy.cli.calling.dialects import Prompt
    from a2a_proxy.pipeline.outbound.sessions import MAX_NAME

    base, seconds = _base(target.strip()), _seconds(timeout)
    for option, value in {"--skill": skill, "--context": context, "--task": task, "--scope": scope}.items():
        if value is not None and not (value and value.isprintable() and value == value.strip()):
            fail(f"{option}: expected printable text, with no space at either end", 2)
    if scope and len(scope) > MAX_NAME:
        fail(f"--scope: expected at most {MAX_NAME} characters", 2)
    headers = {"Trust-Scope": scope} if scope else {}
    headers |= {"Trust-Delegation": _delegation(delegation)} if delegation else {}
    checked, printer = loaded(config), display.AsJson() if as_json else display.Readable()
    message = Prompt(_text(text), skill, context, task)

    turn = local.run(
        checked, sender, Conversation(base, message, headers, stream, wait, seconds, printer.event).hold
    )
    printer.end(turn)
    raise typer.Exit(0 if turn.ok else 1)


def _base(target: str) -> "Base":
    from a2a_proxy.wire import bases

    is_url = target.lower().startswith(("http://", "https://"))
    kind = "did" if target.startswith("did:") else "url" if is_url else "capability"
    try:
        return bases.Base(kind, bases.checked(target, "TARGET", bases.MAX_LENGTHS[kind]))
    except Refusal as refusal:
        fail(refusal.advice, 2)


def _text(text: str) -> str:
    try:
        given = text.encode() if text != "-" else sys.stdin.buffer.read() if sys.stdin else b""
        text = given.decode("utf-8-sig")
    except UnicodeError:
        fail("TEXT is not UTF-8", 2)
    return text if text.strip() else fail("TEXT is empty", 2)


def _seconds(timeout: str | None) -> float | None:
    from a2a_proxy.config import parse

    try:
        return None if timeout is None else parse.period(timeout.strip())
    except ValueError as error:
        fail(f"--timeout: {error}", 2)


def _delegation(path: Path) -> str:
    """The file holds the JSON, or the header's value."""
    from a2a_proxy.config.files import read_secret
    from a2a_proxy.crypto.encoding import b64, unb64
    from a2a_proxy.pipeline.outbound.sessions import MAX_DELEGATION

    try:
        text = read_secret(path).text
    except ValueError as error:
        fail(f"--delegation: {error}", 2)
    try:
        envelope = json.loads(text if text.startswith("{") else unb64(text.rstrip("=")))
        signed = {name: envelope[name] for name in ("delegation", "signature")}
    except (ValueError, TypeError, KeyError, RecursionError):
        fail(f"--delegation: {path} is not a signed delegation; make one with `a2a-proxy delegate`", 2)
    header = b64(json.dumps(signed, separators=(",", ":")).encode())
    return header if len(header) <= MAX_DELEGATION else fail(f"--delegation: {path} is too large", 2)
