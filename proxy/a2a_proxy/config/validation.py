"""Validates a YAML document against a model, and rewords pydantic's errors in the config's terms."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from a2a_proxy.config.document import Document
from a2a_proxy.config.errors import Fault, Keys, did_you_mean, nearest
from a2a_proxy.config.files import Folder
from a2a_proxy.config.kinds import NO_VALUE, Section

S = TypeVar("S", bound=Section)

_MAPPING = "expected a mapping, with `key: value` lines indented under it"
_MESSAGES = {
    "missing": "is needed",
    "value_error": "{error}",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": "expected a list",
    "bool": "expected true or false",
    "int": "expected a whole number, with no separators",
    "float": "expected a number, such as 80 or 0.5",
    "finite_number": "expected a finite number",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
}


def validate(model: type[S], document: Document, folder: Folder | None = None) -> S:
    """Raises ConfigError with every fault."""
    try:
        section = model.model_validate(document.data, context=folder)
    except ValidationError as error:
        raise document.error([*document.faults, *faults_in(model, document, error)]) from None
    if document.faults:
        raise document.error(document.faults)
    return section


def faults_in(model: type[Section], document: Document, failure: ValidationError) -> Iterator[Fault]:
    explained = {fault.keys for fault in document.faults if not fault.line}  # by an unset variable
    for error in sorted(failure.errors(), key=lambda error: error["type"] == "missing"):
        keys = tuple(key for key in error["loc"] if key != "[key]")
        if keys and isinstance(keys[-1], int) and not document.line(*document.as_written(keys)):
            keys = keys[:-1]  # The file has one value in place of a list.
        written = document.as_written(keys)
        if error["type"] == "extra_forbidden":
            known = _keys_at(model, keys[:-1])
            explained.add((*written[:-1], nearest(str(keys[-1]), known) or ""))
            yield Fault(keys, f"unknown key; {_hint(model, keys, known)}")
        elif written not in explained or (error["type"] != "missing" and "${" not in str(error["input"])):
            yield Fault(keys, _message(error))


def _message(error: ErrorDetails) -> str:
    if error["input"] is None and error["type"].endswith("_type"):
        return NO_VALUE
    template = _MESSAGES.get(error["type"]) or _MESSAGES.get(error["type"].partition("_")[0])
    return template.format(**error.get("ctx", {})) if template else error["msg"]


def _hint(model: type[Section], keys: Keys, known: dict[str, Any]) -> str:
    """Suggests a fix for an unknown key. A key that is spelt right is most likely indented wrong."""
    key = str(keys[-1])
    if homes := [f"`{name}`" for name in known if key in _keys_at(model, (*keys[:-1], name))]:
        return f"it belongs under {' or '.join(homes)}"
    if not nearest(key, known) and any(key in _keys_at(model, keys[:up]) for up in range(len(keys) - 1)):
        return "it belongs to an outer section, so indent it less"
    return did_you_mean(key, known)


def _keys_at(kind: Any, keys: Keys) -> dict[str, Any]:
    """Returns the keys that the section at `keys` may have, with their types."""
    if get_origin(kind) is tuple:
        return _keys_at(get_args(kind)[0], keys[1:])
    if get_origin(kind) is dict:
        return _keys_at(get_args(kind)[1], keys[1:]) if keys else {}
    if get_args(kind):  # optional or annotated
        return _keys_at(get_args(kind)[0], keys)
    if not (isinstance(kind, type) and issubclass(kind, Section)):
        return {}
    known = {f.alias or name: f.annotation for name, f in kind.model_fields.items() if f.description}
    return _keys_at(known.get(str(keys[0])), keys[1:]) if keys else known
