"""The instructions that `rotate` prints for the operator."""

import json
from math import ceil
from pathlib import Path

from a2a_proxy.config.files import read_secret
from a2a_proxy.config.models import Agent, Config
from a2a_proxy.crypto import did, proof
from a2a_proxy.crypto.keys import Key
from a2a_proxy.wire.interfaces import DID_PATHS

NEEDS_STORE = (
    "Nothing was changed. This step first checks that the store has the agent's secrets for the new key. "
    "Run it where the store can be reached, or take the step by hand as in docs/rotation.md."
)

_IF_STOLEN = (
    "If the old key was stolen, do not go on, as its thief would keep the agent's secrets. Put a key from "
    "`a2a-proxy keygen` in key_file, and remove other_key_files. See docs/rotation.md."
)
_PEERS_CACHE = "their registry.cache, 30 s by default"


def published(config: Config, agent: Agent, file: Path) -> str:
    key = Key.parse(read_secret(file).text)
    lines = [
        f"Step 1 of 3, publish: {agent.name} has a new key in {file}, which does not sign yet.",
        f"Its id is {agent.did}#{key.multibase}",
        "",
        "Next:",
        "- Back the new key up. Give it and the config to every replica, and wait until each has reloaded.",
    ]
    if not _serves_document(config, agent):
        lines += [
            f"- If you host {did.web_url(agent.did)} elsewhere, add the id to its",
            "  `authentication` and `assertionMethod`, and this to its `verificationMethod`:",
            f"  {json.dumps(did.verification_method(agent.did, key.public))}",
        ]
    lines.append(f"- Wait until peers have fetched the DID document again: {_PEERS_CACHE}.")
    return "\n".join([*lines, "- Run this command again, to switch to the new key.", "", _IF_STOLEN])


def switched(config: Config, agent: Agent, file: Path) -> str:
    seconds, why = proof.FRESH_SECONDS + proof.SKEW_SECONDS, "calls"
    sharing = (each for each in config.agents.values() if each.did == agent.did)
    if any(each.targets and each.targets.pass_user for each in sharing) and config.limits.context > seconds:
        seconds, why = ceil(config.limits.context), "users' chains, by limits.context"
    return (
        f"Step 2 of 3, switch: {agent.name} signs with {file}, and the old key is still published.\n"
        "\nNext:\n"
        "- Give the config to every replica, and wait until each has reloaded.\n"
        f"- Wait {seconds} s more, for the end of what the old key signed ({why}).\n"
        "- Run this command again, to retire the old key."
    )


def retired(config: Config, agent: Agent) -> str:
    identity = agent.identity
    files = [str(f.path) for f in agent.other_key_files if Key.parse(f.text).did != identity.key.did]
    ids = [f"{agent.did}#{key.multibase}" for key in identity.keys[1:]]
    lines = [
        f"Step 3 of 3, retire: {agent.name} has only {agent.key_file.path}.",
        "",
        "Next:",
        "- Give the config to every replica, and wait until each has reloaded.",
    ]
    if not _serves_document(config, agent):
        lines.append(f"- If you host {did.web_url(agent.did)} elsewhere, remove {' and '.join(ids)}")
    lines += [
        f"- Peers then refuse the old key within {_PEERS_CACHE}.",
        f"- Destroy {' and '.join(files)} and its copies, if nothing else uses it.",
        "- Old receipts verify without it. Keep these for `receipts verify`:",
        *(f"  --signer '{each}'" for each in (*ids, identity.kid)),
    ]
    return "\n".join(lines)


def for_did_key(agent: Agent) -> str:
    return (
        f"{agent.name} has a did:key, which is its key, so a new key would make it another agent. "
        "Nothing was changed.\n"
        "Add a second agent with a new key (`a2a-proxy keygen`), a did:web in `did`, the same `url` and "
        "another `path`. Move the callers over, and remove the first agent when its tasks have ended. "
        "The key of a did:web can then be rotated. See docs/rotation.md."
    )


def _serves_document(config: Config, agent: Agent) -> bool:
    """The scheme does not count, since a did:web names none."""
    origin = config.inbound.public_url.partition("://")[2] if config.inbound else ""
    served = (each for each in config.agents.values() if each.did == agent.did and each.served)
    places = {f"https://{each.host or origin}{each.path}{path}" for each in served for path in DID_PATHS}
    return did.web_url(agent.did) in places
