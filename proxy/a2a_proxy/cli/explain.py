"""`a2a-proxy explain`"""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded
from a2a_proxy.cli.options import blame
from a2a_proxy.config.errors import ConfigError, did_you_mean
from a2a_proxy.wire.refusal import Refusal, quoted

if TYPE_CHECKING:
    from a2a_proxy.config.models import Agent, Config
    from a2a_proxy.policy.facts import Caller
    from a2a_proxy.wire.registry import Record

Text = str | None
Texts = list[str] | None


def _option(metavar: str, about: str) -> Any:
    return Option(metavar=metavar, help=about)


def command(
    caller: Annotated[
        Text,
        _option(
            "WHO", "The caller: a DID, jwt:ISSUER#SUBJECT, key:NAME, spiffe://ID, cert:NAME or anonymous."
        ),
    ] = None,
    target: Annotated[
        Text, _option("DID", "Explain an outgoing call to this DID, in place of --caller.")
    ] = None,
    agent: Annotated[Text, _option("NAME", "The local agent's name, if there are several.")] = None,
    skill: Annotated[Text, _option("ID", "The message's metadata.skillId.")] = None,
    method: Annotated[
        Text,
        _option("NAME", "How the caller signs: proof or aletheia.  [default: one that the agent accepts]"),
    ] = None,
    operation: Annotated[
        Text,
        _option("NAME", "The operation, such as GetTask, or an extension method.  [default: SendMessage]"),
    ] = None,
    delegation: Annotated[Path | None, _option("FILE", "A file that `a2a-proxy delegate` printed.")] = None,
    user: Annotated[
        Text,
        _option("WHO", "The call's user: jwt:ISSUER#SUBJECT, or a wallet address in place of --delegation."),
    ] = None,
    via: Annotated[
        Texts, _option("DID", "A signer of the user chain for --user. Repeat it for each, in order.")
    ] = None,
    chain: Annotated[
        Path | None, _option("FILE", "A file with the value of a Trust-Chain header, in place of --user.")
    ] = None,
    scope: Annotated[
        Texts, _option("SCOPE", "A scope that --user granted.  [default for a wallet: *]")
    ] = None,
    limit: Annotated[
        Text, _option("AMOUNT", "The spending limit that --user granted, such as '75.00 USD'.")
    ] = None,
    webhook: Annotated[Texts, _option("URL", "A push notification URL in the call.")] = None,
    continues: Annotated[Text, _option("SKILL", "The message continues a task of this skill.")] = None,
    foreign_task: Annotated[
        bool, Option("--foreign-task", help="The call names another caller's task.")
    ] = False,
    text: Annotated[Texts, _option("TEXT", "A text part of the message, for `rules`.")] = None,
    data: Annotated[Texts, _option("JSON", "A data part, or the body of a --request.")] = None,
    message: Annotated[
        Path | None,
        _option("FILE", "A JSON file with a message or a whole request, in place of --text and --data."),
    ] = None,
    request: Annotated[
        Text, _option("LINE", "The request to a `protocol: http` service, such as 'POST /mcp'.")
    ] = None,
    header: Annotated[Texts, _option("LINE", "A header of the call, as 'NAME: VALUE'.")] = None,
    claims: Annotated[Text, _option("JSON", "The claims of the caller's or the user's token.")] = None,
    peer: Annotated[Text, _option("DID", "With --caller: the peer that a gateway sends the call to.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Say what the policy decides for a call, and by which rule.

    Exits with 0 if the call is admitted, and 1 if it is refused. Connects only to the registry.

    \b
      a2a-proxy explain --caller DID --agent hotels --skill book
      a2a-proxy explain --target DID --agent planner
      a2a-proxy explain --caller DID --user jwt:ISSUER#SUBJECT --via FIRST_DID
      a2a-proxy explain --caller DID --text "Refund it" --data '{"amount": 600}'
    """
    from a2a_proxy.cli import explain_call, explain_report, explain_user
    from a2a_proxy.config import parse
    from a2a_proxy.policy.explanation import inbound, outbound

    person = user.strip() if user and user.strip().startswith("jwt:") else None
    wallet = None if person else user
    content = explain_call.CallOptions(text or (), data or (), message, request, header or ())
    if bool(caller) == bool(target):
        fail("Give either --caller or --target. See `a2a-proxy explain --help`.", 2)
    if target and any((delegation, wallet, continues, method, limit, webhook, foreign_task, peer)):
        fail(
            "--target takes no other option but --agent, --json, -c, and those of a jwt: user and a call.", 2
        )
    if (delegation and wallet) or (scope and not user) or (limit and not wallet):
        fail("Give either --delegation, or --user with any --scope and, for a wallet, --limit.", 2)
    if (chain and person) or (via and not person):
        fail("Give either --chain, or --user jwt:ISSUER#SUBJECT with any --via.", 2)
    source = loaded(config)
    local = _agent(source.config, agent, called=not target)
    if peer and not local.gateway:
        fail(f"--peer: {local.name} is no gateway. For a call that it makes, give --target.", 2)
    if not isinstance(claimed := explain_call.value("--claims", claims or "{}"), dict):
        fail("--claims: expected a JSON object", 2)
    carried = partial(explain_user.carried, local, person, scope or (), via or (), chain, claimed)
    with blame("--target" if target else "--peer"):
        receiver = parse.did(named.strip()) if (named := target or peer) else ""

    record = _record(source.config, receiver) if receiver else None
    is_http = explain_call.is_plain_http(local, record, bool(target), bool(request))
    asked, extension = explain_call.operation_of(local, is_http, bool(target), operation)
    if asked.takes != "message" and any(
        (skill, delegation, wallet, continues, content.has_message and not is_http)
    ):
        options = "--skill, --continues, --delegation, a wallet, --text, --data and --message"
        fail(f"{options} need a message. {extension or asked.name} has none.", 2)
    call = partial(explain_call.call_of, content, asked, extension, source.config.limits)

    if target:
        subject = {"target": receiver}
        found = outbound.of_target(local, receiver, record, carried(None), call(), skill or "")
    else:
        who = _caller(local, (caller or "").strip(), method)
        if webhook and asked.takes not in ("message", "new hook"):
            fail(f"--webhook: {extension or asked.name} carries no URL.", 2)
        grant = explain_user.signed_grant(delegation, who) if delegation else None
        if wallet:
            grant = explain_user.supposed_grant(wallet, scope, limit)
        question = inbound.Question(
            who,
            asked,
            skill or "",
            continues,
            grant,
            tuple(webhook or ()),
            foreign_task,
            carried(who),
            claimed,
            receiver,
        )
        subject = {"caller": who.name, "method": who.method, "operation": extension or asked.name}
        found = inbound.of_caller(local, question, call(), partial(_record, source.config))
        record = found.record

    report = explain_report.as_json(source, local, subject, record, found)
    typer.echo(json.dumps(report, indent=2) if as_json else explain_report.as_text(report))
    raise typer.Exit(1 if found.refused else 0)


def _agent(config: "Config", name: str | None, called: bool) -> "Agent":
    fitting = [each.name for each in config.agents.values() if (each.served if called else each.targets)]
    needs = "a `url` or `gateway`" if called else "`targets`"
    if name is None:
        if len(fitting) == 1:
            return config.agents[fitting[0]]
        fail(f"Give --agent, one of: {', '.join(fitting)}" if fitting else f"No agent has {needs}.", 2)
    if name not in config.agents:
        hint = did_you_mean(name, config.agents) if config.agents else "the config has none"
        fail(f"--agent: there is no agent {quoted(name)}; {hint}", 2)
    if called and name not in fitting:
        fail(f"--agent: {name} takes no calls, since it does not have {needs}.", 2)
    return config.agents[name]


def _caller(agent: "Agent", name: str, method: str | None) -> "Caller":
    from a2a_proxy.crypto.did import is_did
    from a2a_proxy.policy.facts import ANONYMOUS, Caller
    from a2a_proxy.wire import caller_names
    from a2a_proxy.wire.caller_names import SIGNED

    ways: list[str]
    if is_did(name):
        ways = sorted(SIGNED, key=lambda way: way not in agent.callers.accept)
    elif known := caller_names.read(name):
        name, ways = known[0], [known[1]]
    elif name.lower() == ANONYMOUS:
        name, ways = "", [ANONYMOUS]
    else:  # not quoted: it may be a token or a key
        fail(f"--caller: expected a DID, anonymous, {caller_names.FORMS}", 2)
    if method and method.lower() not in ways:
        fail(f"--method: this caller's is {' or '.join(ways)}", 2)
    return Caller(name, method.lower() if method else ways[0])


def _record(config: "Config", name: str, ask_http: bool = True) -> "Record | Refusal | None":
    import asyncio

    from a2a_proxy.config.registry_file import load_registry
    from a2a_proxy.directory.directory import Directory
    from a2a_proxy.directory.file_registry import FileRegistry
    from a2a_proxy.directory.registry import CombinedRegistry

    async def ask(file: FileRegistry) -> "Record | None":
        directory = Directory(config)
        try:
            return await CombinedRegistry(file, directory.registry).agent(name)
        finally:
            await directory.client.close()

    try:
        file = FileRegistry(load_registry(config.registry.file) if config.registry.file else ())
        return asyncio.run(ask(file)) if config.registry.url and ask_http else file.by_did.get(name)
    except ConfigError as error:
        fail(str(error), 2)
    except Refusal as refusal:
        return refusal
