"""The subscription behind a relay URL. It is stored encrypted, under a hash of the URL's secret."""

from dataclasses import asdict, dataclass

from a2a_proxy.crypto import sealing
from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.receipts.model import CallFields
from a2a_proxy.store import keys
from a2a_proxy.store.base import Delete, Prepend, Put, Step, Store
from a2a_proxy.wire.push_configs import Webhook

MAX_PER_CONFIG = 128  # A config may be given again on each turn. Deleting it ends this many of its URLs.


@dataclass(frozen=True, slots=True)
class Subscription:
    id: str  # This is the hash of its secret.
    webhook: Webhook
    folder: str  # With the secret, this is the relay URL as it was given.
    task: str  # It is empty until the answer to the call has named one.
    config: str  # This is the push config's id, if that is known.
    given_config: str  # This is that id as the call gave it, and so it never changes.
    version: str  # Notifications are translated to this, if the call was translated.
    peer: str  # This DID notifies. It is empty for the agent behind this proxy.
    can_sign: bool  # The peer's DID has a key, so a proof that comes is checked.
    must_sign: bool  # Its signed card promises one.
    names: list[str]  # These are the call's `Facts.parties`, by which it can be blocked.
    identities: list[str]  # These are its `Facts.identities`, to which `callers.deny` applies.
    parties: CallFields  # Each receipt of a notification repeats these from the call.
    request_id: str

    def stored(self, relay: PushRelay, secret: bytes, life: float) -> list[Step]:
        """Returns the steps that keep it, and by which deleting its config finds it."""
        steps: list[Step] = [Put(relay.keys.subscription(self.id), sealing.seal(secret, asdict(self)), life)]
        if self.task:  # Most agents give a config that has no id that of its task.
            listing = relay.keys.config(self.peer, self.task, self.config or self.task)
            steps.append(Prepend(listing, f"{self.id} ", MAX_PER_CONFIG * (len(self.id) + 1), life))
        return steps


def id_of(url_secret: str) -> str:
    return keys.fingerprint(url_secret)


async def load(store: Store, relay: PushRelay, subscription_id: str) -> Subscription | None:
    """Returns None for one that is unknown, has ended, or is from before a key was replaced outright."""
    (text,) = await store.get([relay.keys.subscription(subscription_id)])
    if not (members := text and sealing.unseal(await relay.secret(store), text)):
        return None
    return Subscription(**members | {"webhook": Webhook(**members["webhook"])})


async def ended(store: Store, relay: PushRelay, peer: str, task: str, config: str) -> list[Step]:
    """Returns the steps that end the subscriptions of a config that was deleted."""
    (listed,) = await store.get([listing := relay.keys.config(peer, task, config)])
    return [Delete(listing), *(Delete(relay.keys.subscription(each)) for each in (listed or "").split())]
