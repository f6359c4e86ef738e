"""Compiles the CEL of a rule's `when`, and finds the faults that would otherwise show only on a call.

cel-expr-python is an extra, and is imported on first use.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from a2a_proxy.config.errors import did_you_mean
from a2a_proxy.config.expression_cost import MAX_COST, CallSize, Cost
from a2a_proxy.config.expression_text import LITERAL, MACRO, VARIABLE, Code
from a2a_proxy.wire import headers
from a2a_proxy.wire.caller_names import PREFIXES
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD

MAX_LENGTH = 4096

VARIABLES = {
    "caller.name": "string",
    "caller.method": "string",
    "caller.score": "dyn",
    "caller.claims": "map<string,dyn>",
    "user.name": "string",
    "user.claims": "map<string,dyn>",
    "user.via": "list<string>",
    "peer": "string",
    "agent": "string",
    "operation": "string",
    "skill": "string",
    "message.text": "string",
    "message.data": "list<dyn>",
    "message.files": "list<dyn>",
    "message.metadata": "map<string,dyn>",
    "headers": "map<string,string>",
    "request.method": "string",
    "request.path": "string",
    "request.json": "dyn",
}
_ROOTS = {name.partition(".")[0]: "map<string,dyn>" if "." in name else t for name, t in VARIABLES.items()}

_HEADER = re.compile(
    rf"(?<![\w.?])headers(?:\[\??{LITERAL}|\.\??(\w+)\b(?!\())|{LITERAL}\s*in\s+headers\b(?![.\[])"
)
_COMPARED = re.compile(r'(?<![\w.?])(operation|caller\.method)\s*(?:[=!]=\s*|in)("\d+"|\[[^\]]*\])')
_FILE_FIELDS = ("name", "media_type", "url", "size")
_HINTS = {
    "Illegal escape": 'write a pattern as r"...", or double each backslash',
    "unexpected token": "CEL writes ==, &&, || and !",
}
_PRESENCE = re.compile(r"\bhas\(\s*(?:caller|user|message|request)\.\w+\s*\)")
_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*?)(?: \(in container ''\))?$", re.MULTILINE)


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    source: str
    program: Any
    reads: frozenset[str]  # These are keys of VARIABLES.
    names: frozenset[str]  # It spells these as fields or in quotes, so they may be keys that it looks for.
    cost: Cost


def compiled(source: str) -> Expression:
    """Raises ValueError with the cause, and with its place in the expression where that is known."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"has more than {MAX_LENGTH} characters; split it into several rules")
    program = _compile(environment(), source)
    code = Code.of(source)
    _check_types(source)
    _check_literals(code)
    if (cost := Cost.of(code)).on(CallSize()) > MAX_COST:
        raise ValueError("could take too long on any call; use fewer or plainer patterns")
    names = (*re.findall(r"\.\??(\w+)\b(?!\()", code.text), *map(code.string, range(len(code.literals))))
    return Expression(source, program, _reads(code.text), frozenset(names), cost)


def any_of(conditions: Sequence[Expression]) -> Any:
    """Returns one program that is false only if each condition is, or None if that would be too large."""
    with suppress(RuntimeError):
        return environment().compile(" || ".join(f"({each.source}\n)" for each in conditions))


@cache
def environment(knows_fields: bool = False) -> Any:
    """Rules run where `message` is a map. With its fields declared too, wrong types show when compiling."""
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_optional, ext_strings
    except ImportError:
        raise ValueError("needs the `cel` extra: pip install 'a2a-trust-proxy[cel]'") from None
    declared = _ROOTS | VARIABLES if knows_fields else _ROOTS
    return cel.NewEnv(
        variables={name: cel.Type(kind) for name, kind in declared.items()},
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
    )


def _compile(where: Any, source: str) -> Any:
    try:
        return where.compile(source)
    except RuntimeError as error:
        if not (found := _ERROR.search(str(error))):
            raise ValueError(f"is not CEL: {str(error).splitlines()[0]}") from None
        line, column, cause = found.groups()
    if undeclared := re.fullmatch(r"undeclared reference to '(\w+)[\w.]*'", cause):
        is_function = re.search(rf"\b{undeclared[1]}\s*\(", source)
        cause += "" if is_function else f"; {did_you_mean(undeclared[1], _ROOTS)}"
    cause += "".join(f"; {hint}" for words, hint in _HINTS.items() if words in cause)
    place = f"line {line}, column {column}" if "\n" in source.strip() else f"column {column}"
    raise ValueError(f"at {place} of the expression: {cause}")


def _check_types(source: str) -> None:
    """Raises ValueError unless the expression's types check.

    The library takes `has()` of a declared field for the field itself, so that is left out here.
    """
    checked = _PRESENCE.sub(lambda found: "true".ljust(len(found[0])), source)
    kind = _compile(environment(knows_fields=True), checked).return_type().name()
    if kind not in ("BOOL", "DYN"):
        raise ValueError(f"gives a value of type {kind.lower()}; it must be true or false")


def _check_literals(code: Code) -> None:
    """Finds a string that can never match what it is held against."""
    for number in re.findall(rf"\.matches\({LITERAL}\s*\)", code.text):
        tried = environment().compile(f'"".matches({code.literals[int(number)]})')
        if isinstance(fault := tried.eval().value(), str):
            raise ValueError(f"{fault.partition(': ')[2]}; the syntax is RE2's")
    for key, field, member in _HEADER.findall(code.text):
        name = field or code.string(key or member)
        if not (plain := headers.name_for_rules(name)):
            raise ValueError(f"no rule sees the header {name}, as by its name it may hold a credential")
        if name != plain:
            raise ValueError(f'header names are in lower case, with hyphens; write headers["{plain}"]')
    for variable, compared in _COMPARED.findall(code.text):
        for name in map(code.string, re.findall(LITERAL, compared)):
            if (proper := _spellings()[variable].get(name.lower(), name)) != name:
                raise ValueError(f"`{variable}` is never {name}; write {proper}")
    for item in re.findall(rf"\bmessage\.files{MACRO}(\w+)", code.text):
        for field in re.findall(rf"(?<![\w.]){item}\.\??(\w+)\b(?!\()", code.text):
            if field not in _FILE_FIELDS and len(re.findall(rf"{MACRO}{item}\b", code.text)) == 1:
                raise ValueError(f"a file has no `{field}`; it has {', '.join(_FILE_FIELDS)}")


def _spellings() -> dict[str, dict[str, str]]:
    """Maps other ways to write a variable's values, in lower case, to the one that a rule sees."""
    operations = {name.lower(): operation.name for name, (operation, _) in BY_JSONRPC_METHOD.items()}
    return {"operation": operations, "caller.method": {name: name for name in (*PREFIXES, "anonymous")}}


def _reads(code: str) -> frozenset[str]:
    reads: set[str] = set()
    for root, field in VARIABLE.findall(code):
        fields = [name for name in VARIABLES if name.startswith(f"{root}.")]
        if not fields:
            reads.add(root)
        elif f"{root}.{field}" in fields:
            reads.add(f"{root}.{field}")
        elif field and not re.search(rf"{MACRO}{root}\b", code):  # A loop's variable may hide the name.
            raise ValueError(f"there is no {root}.{field}; {did_you_mean(f'{root}.{field}', fields)}")
        else:
            reads.update(fields)
    return frozenset(reads)
