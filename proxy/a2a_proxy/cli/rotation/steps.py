"""Finds which step of a rotation is next, and takes it. The config is the only record of the steps so far.

Each step is one replacement of the config, and no key file is ever changed or deleted.
"""

from pathlib import Path

from a2a_proxy.cli.common import fail, loaded
from a2a_proxy.cli.rotation import advice, key_files
from a2a_proxy.cli.storage import with_store
from a2a_proxy.config.editing import Draft, editing
from a2a_proxy.config.errors import Keys, did_you_mean
from a2a_proxy.config.models import Agent, Config
from a2a_proxy.config.values import Secret
from a2a_proxy.crypto.keys import Key
from a2a_proxy.store import keyring
from a2a_proxy.store.base import Store
from a2a_proxy.wire.refusal import Refusal, quoted


def take_next(path: Path, name: str) -> str:
    """Returns what was done, and what is to be done next."""
    loaded(path)  # This says what is wrong with a config better than the editor does.
    with editing(path) as draft:
        config = loaded(path).config
        agents = _of_one_did(config, name)
        agent = agents[0]
        if len(agent.identity.keys) == 1:
            return advice.published(config, agent, _publish(draft, agents, path.absolute().parent))
        if file := _next_key(agent, _hand_on(config, agent)):
            _switch(draft, agents, _key(file))
            return advice.switched(config, agent, file.path)
        for each in agents:
            draft.remove(("agents", each.name, "other_key_files"))
        return advice.retired(config, agent)


def _of_one_did(config: Config, name: str) -> list[Agent]:
    """Returns the agent and any others with its DID, which must change their keys with it."""
    agents = config.agents
    if not name and len({each.did for each in agents.values()}) != 1:
        fail(
            f"Say whose key with --agent: {', '.join(agents)}." if agents else "The config has no agents.", 2
        )
    if name and name not in agents:
        fail(f"--agent: there is no {quoted(name)}; {did_you_mean(name, agents)}", 2)
    chosen = agents[name or next(iter(agents))]
    if not chosen.did.startswith("did:web:"):
        fail(advice.for_did_key(chosen), 2)
    sharing = [each for each in agents.values() if each.did == chosen.did and each is not chosen]
    for each in sharing:
        if [key.public for key in each.identity.keys] != [key.public for key in chosen.identity.keys]:
            fail(f"{chosen.name} and {each.name} have one DID and different keys. Give both the same.", 2)
    return [chosen, *sharing]


def _publish(draft: Draft, agents: list[Agent], folder: Path) -> Path:
    present = agents[0].key_file.path
    file = key_files.next_name(present)
    written = file.relative_to(folder) if file.is_relative_to(folder) else file
    for agent in agents:
        # The folder stays as it is spelt, which may be with `~` or a variable.
        start, _, end = draft.get(("agents", agent.name, "key_file")).rpartition("/")
        is_beside = start and end == present.name and agent.key_file.path == present
        value = (file.name if is_beside else str(written)).replace("${", "$${")
        draft.append(("agents", agent.name, "other_key_files"), f"{start}/{value}" if is_beside else value)
    key_files.write(file, like=present)
    return file


def _hand_on(config: Config, agent: Agent) -> set[str]:
    """Gives each key the agent's secrets, in case no proxy has yet. Returns the keys that have signed."""

    async def work(store: Store) -> set[str]:
        await keyring.hand_on(store, agent.identity)
        return await keyring.have_signed(store, agent.did)

    try:
        return with_store(config, work)
    except Refusal as refusal:
        fail(f"{refusal}\n{advice.NEEDS_STORE}")


def _next_key(agent: Agent, have_signed: set[str]) -> Secret | None:
    """Finds in `other_key_files` a key that is yet to sign. Where the names do not tell, the store does."""
    for file in agent.other_key_files:
        key, is_newer = _key(file), key_files.is_newer(file.path, agent.key_file.path)
        is_next = key.multibase not in have_signed if is_newer is None else is_newer
        if is_next and key.public != agent.identity.key.public:
            return file
    return None


def _switch(draft: Draft, agents: list[Agent], new: Key) -> None:
    for agent in agents:
        signing = ("agents", agent.name, "key_file")
        others: Keys = ("agents", agent.name, "other_key_files")
        if isinstance(draft.get(others), list):
            others += ([_key(file).public for file in agent.other_key_files].index(new.public),)
        old_name, new_name = draft.get(signing), draft.get(others)
        draft.set(signing, new_name)
        draft.set(others, old_name)


def _key(file: Secret) -> Key:
    return Key.parse(file.text)
