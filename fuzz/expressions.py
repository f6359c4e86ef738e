"""The CEL of a rule's `when`. An input is the expression.

It is refused in words, or it needs no variable but those that it is said to read. Its cost never falls as a
call grows, and a comment changes nothing that is read from its text.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from a2a_proxy.config.expression_cost import MAX_COST, CallSize
from a2a_proxy.config.expressions import VARIABLES, Expression, compiled, environment

BY_TYPE = {
    "string": "a b",
    "dyn": {"a": 1},
    "list<string>": ["a"],
    "list<dyn>": [{"a": 1, "name": "b"}],
    "map<string,dyn>": {"a": "b"},
    "map<string,string>": {"a": "b"},
}
SMALL, LARGE = CallSize(10, 100, 3, 2), CallSize(10_000, 1_000_000, 3000, 200)


def seeds() -> Iterator[bytes]:
    yield b'message.data.exists(d, has(d.a) && d.a > 500) // too much\n || caller.name == "a"'
    yield rb"""["a", 'b'].all(w, message . text.lowerAscii().contains(w)) && matches(skill, r"\d{2}")"""
    yield b'headers[?"a"].orValue("") in user.via ? request.json.a == 1 : has(message.metadata.a)'
    yield b'message["text"].split(" ").map(agent, agent + peer).join("""\'""") != operation'


def check(data: bytes) -> None:
    source = data.decode(errors="replace")
    try:
        expression = compiled(source)
    except ValueError as error:
        assert str(error)
        return
    assert 0 < expression.cost.on(CallSize()) <= expression.cost.on(SMALL) <= expression.cost.on(LARGE)
    if expression.cost.on(SMALL) <= MAX_COST:
        assert _verdict(expression, expression.reads) == _verdict(expression, VARIABLES)
    if len(source) < 4000:
        commented = compiled(f'{source} // "message.text.split(\n')
        assert (commented.reads, commented.cost) == (expression.reads, expression.cost)


def _verdict(expression: Expression, names: Iterable[str]) -> bool | None:
    values: dict[str, Any] = {}
    for name in names:
        root, _, field = name.partition(".")
        (values.setdefault(root, {}) if field else values)[field or root] = BY_TYPE[VARIABLES[name]]
    try:
        value = expression.program.eval(environment().Activation(values)).value()
    except RuntimeError:
        return None
    return value if isinstance(value, bool) else None
