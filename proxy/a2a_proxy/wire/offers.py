"""Finds the interfaces that `translate` adds to an agent, and the agent's own interface behind each."""

from collections.abc import Iterable, Iterator

from a2a_proxy.wire import cards, interfaces, paths
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import EXTENSION_METHOD, V03, V10, Operation
from a2a_proxy.wire.traffic import Binding

# A call in a binding that the agent lacks comes to one of these.
_STAND_INS = (*interfaces.GENERIC, interfaces.GENERIC_GRPC)


def missing(served: list[Listed], base_url: str) -> Iterator[Listed]:
    """Yields each form that a served card lacks. A binding has one URL for both versions. gRPC gets none."""
    present = {each.form for each in served}
    for stand_in in _STAND_INS:
        own = (each.url for each in served if each.binding is stand_in.binding)
        url = next(own, interfaces.public_url(stand_in, base_url))
        for version in (V10, V03):
            if (entry := Listed(stand_in.binding, version, url)).form not in present:
                yield entry


def with_stand_ins(listed: tuple[Interface, ...]) -> tuple[Interface, ...]:
    """Returns the interfaces, and after them those at which `missing` puts a binding that they lack."""
    return listed if listed and listed[0].binding is Binding.HTTP else (*listed, *_STAND_INS)


def can_carry(operation: Operation, version: str) -> bool:
    """Tells whether a call can be translated to a form of that version.

    An extension's shapes are not known here, and 0.3 defines no way to list tasks that its agents have.
    """
    return operation is not EXTENSION_METHOD and not (operation.gives == "tasks" and version == V03)


def needs_translation(call: Call, chosen: Interface) -> bool:
    """Tells whether a call must be translated for an interface.

    An extension's method has no other form, and a service that is not A2A has no version.
    """
    is_same = chosen.binding is call.binding and chosen.version in ("", call.version)
    return not (is_same or call.method)


def nearest(listed: Iterable[Interface], call: Call, card: Card) -> Interface | None:
    """Returns the interface to translate the call for: the one that loses least, and then the most alike."""
    second_hand = cards.noted_forms(card, cards.TRANSLATED)

    def distance(each: Interface) -> tuple[bool, ...]:
        return (
            not can_carry(call.operation, each.version),
            each.form in second_hand,  # The peer's proxy would translate it again.
            each.binding is Binding.GRPC and call.binding is not Binding.GRPC,  # Its numbers are doubles.
            each.version == V03 and each.binding is not Binding.JSONRPC,  # These lack some fields.
            each.version != call.version,
            each.binding is not call.binding,
            each.binding is not Binding.JSONRPC,
        )

    return min((each for each in listed if each.version), key=distance, default=None)


def not_first_hand(served: Card, original: Card, behind: Iterable[Interface]) -> list[str]:
    """Returns the forms of a served card that this proxy translates, or one behind it."""
    own = {each.form for each in behind}.difference(cards.noted_forms(original, cards.TRANSLATED))
    return sorted({each.form for each in cards.interfaces(served)} - own)


def lacks(listed: Iterable[Interface], binding: Binding, version: str) -> bool:
    """Tells whether an A2A agent has no interface of this form."""
    own = {(each.binding, each.version) for each in listed if each.version}
    return bool(own) and (binding, version) not in own


def attempted(call: Call, guessed: Binding, path: str) -> tuple[Binding, str] | None:
    """Returns the form of a request that fits no interface, if it looks like a call at all."""
    if guessed is not Binding.REST:
        return guessed, call.version
    version = paths.version_by_ending(call.request.method, path)
    return (guessed, version) if version else None
