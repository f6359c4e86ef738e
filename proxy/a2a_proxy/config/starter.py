"""Writes a first config and registry file. A card's text is untrusted, so it is quoted or escaped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from a2a_proxy.config.errors import printable
from a2a_proxy.config.public_place import PublicPlace
from a2a_proxy.config.splicing import inline
from a2a_proxy.config.values import Address

MAX_SKILLS = 30

_CONFIG = """\
# `a2a-proxy check` validates this file, and `a2a-proxy schema` describes every key.

inbound:                      # callers come here, and the agent itself should take no other traffic
{inbound}{inbound_grpc}outbound:                     # the agent calls a peer at http://127.0.0.1:{outbound}/did/PEER_DID/
  listen: 127.0.0.1:{outbound}
{outbound_grpc}admin:                        # console, health and metrics
  listen: 127.0.0.1:{admin}

registry:
  file: {registry}
{network}
agents:
  {name}:
    url: {url}
{more}    key_file: {name}.key
{policy}"""

_OPEN = """\
    path: /

    # Every call must be signed, but anybody can make a did:key: a signature says who calls,
    # not that they can be trusted. Either of these keys keeps unregistered callers out.
    callers:
      require_registered: false   # true: only callers that the registry lists
      min_trust: 0                # above 0: only callers with at least this trust_score there

    targets:                      # whom the agent may call, of those in the registry
      sign: auto                  # adds an Aletheia envelope only where the peer may need one
      min_trust: 0
"""

_FOR_PARTNERS = """\
    did: {did}   # partners fetch its key from public_url
    path: {path}

    callers:
      require_registered: true    # only callers that the registry lists: see `a2a-proxy peer add`
      min_trust: 0                # above 0: only those with at least this trust_score there

    targets:                      # whom the agent may call, of those in the registry
      sign: auto                  # adds an Aletheia envelope only where the peer may need one
      min_trust: 0
      require_proof: false        # true: only peers that sign their cards and answers
"""

_SKILLS = """
    # The skills in the agent's card. With `skills`, a message must name one in metadata.skillId.
    # A skill takes rules such as {min_trust: 80, delegation: {scope: booking, price: 25.00 USD}}.
    # skills:
"""

_REGISTRY = """\
# The agents that this proxy knows, as callers and as peers. Changes apply without a restart.
agents:
  - did: {did}
    name: {name}
    url: {url}   # its proxy; leave out for an agent that only calls
    trust_score: 50              # yours to give, from 0 to 100
    capabilities: [{capabilities}]
"""


class ListenerPlan(NamedTuple):
    inbound: Address
    ports: Sequence[int]  # These are outbound and admin, then any two for gRPC.
    public: PublicPlace | None
    tls: Mapping[str, str]

    @property
    def url(self) -> str:
        return str(self.public or f"http://{self.inbound}")


def agent_name(card: dict[str, Any]) -> str:
    words = re.findall(r"[a-z0-9]+", card["name"].lower()) if isinstance(card.get("name"), str) else []
    name = "-".join(words)[:40].rstrip("-")
    return name if name not in ("", "null") else "agent"


def config(
    card: dict[str, Any],
    url: str,
    listeners: ListenerPlan,
    registry: str,
    more: Mapping[str, Any],
    network: Mapping[str, Any],
) -> str:
    """Returns the text of a config. `more` has further keys for the agent."""
    (outbound, admin, *grpc), public = listeners.ports, listeners.public
    inbound_grpc, outbound_grpc = [f"  grpc_listen: 127.0.0.1:{port}\n" for port in grpc] or ("", "")
    text = _CONFIG.format(
        name=agent_name(card),
        url=_value(url),
        more="".join(f"    {key}: {_value(value)}\n" for key, value in more.items()),
        registry=registry,
        network=f"\nnetwork: {_value(network)}\n" if network else "",
        policy=_FOR_PARTNERS.format(did=public.did, path=public.path or "/") if public else _OPEN,
        inbound=_inbound(listeners),
        outbound=outbound,
        admin=admin,
        inbound_grpc=inbound_grpc,
        outbound_grpc=outbound_grpc,
    )
    lines = [f"    #   {inline(skill)}: {{}}{note}\n" for skill, note in _skills(card).items()]
    if len(lines) > MAX_SKILLS:
        lines[MAX_SKILLS:] = [f"    #   # and {len(lines) - MAX_SKILLS} more\n"]
    return text + (_SKILLS + "".join(lines) if lines else "")


def registry(card: dict[str, Any], did: str, url: str) -> str:
    listed = ", ".join(map(inline, capabilities(card)))
    return _REGISTRY.format(did=did, name=agent_name(card), url=url, capabilities=listed)


def capabilities(card: dict[str, Any]) -> list[str]:
    """Returns the ids of the first skills, as the registry file would read them."""
    return list(dict.fromkeys(map(str.strip, _skills(card))))[:MAX_SKILLS]


def _inbound(listeners: ListenerPlan) -> str:
    listen = f"  listen: {_value(str(listeners.inbound))}"
    if not (public := listeners.public):
        return f"{listen}      # for other machines, use 0.0.0.0 and set public_url\n"
    tls = f"  tls: {_value(listeners.tls)}\n" if listeners.tls else ""
    return f"{listen}\n  public_url: {public.origin}\n{tls}"


def _skills(card: dict[str, Any]) -> dict[str, str]:
    """Returns each skill's id, with its name as a comment."""
    skills = {}
    for skill in card["skills"] if isinstance(card.get("skills"), list) else ():
        skill_id, name = (skill.get("id"), skill.get("name")) if isinstance(skill, dict) else (None, None)
        if isinstance(skill_id, str) and skill_id.strip() and len(skill_id) <= 200 and skill_id.isprintable():
            skills[skill_id] = f"   # {printable(name[:60])}" if isinstance(name, str) and name else ""
    return skills


def _value(value: str | list[str] | Mapping[str, Any]) -> str:
    if isinstance(value, str):
        return inline(value.replace("${", "$${"))
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return "{" + ", ".join(f"{key}: {_value(member)}" for key, member in value.items()) + "}"
