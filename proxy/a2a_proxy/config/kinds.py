"""The field types of the config's models, each with its parser and its JSON Schema."""

from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    model_validator,
)
from pydantic_core import core_schema

from a2a_proxy.config import parse
from a2a_proxy.config.errors import did_you_mean
from a2a_proxy.config.files import Folder
from a2a_proxy.config.values import Address, Globs, Plugin, Rate, Secret, UserGlobs
from a2a_proxy.crypto.money import Money
from a2a_proxy.wire.refusal import quoted

T = TypeVar("T")

NO_VALUE = "has no value; give it one or remove it"


class Section(BaseModel):
    """A mapping with fixed keys. One that is written with nothing under it has its defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _empty(cls, value: Any) -> Any:
        return {} if value is None else value

    def _fill(self, **values: Any) -> None:
        """Sets defaults that depend on other keys, while the section is being loaded."""
        self.__dict__.update(values)


def key(description: str, default: Any = ..., **options: Any) -> Any:
    """Declares a config key. Its default is written as it would be in a file."""
    return Field(default, description=description, validate_default=default is not None, **options)


def _kind(convert: Callable[[str, Folder], Any], schema: dict[str, Any]) -> Any:
    def validate(value: Any, info: ValidationInfo) -> Any:
        if value is None or value == "":
            raise ValueError(NO_VALUE)
        if isinstance(value, dict | list):
            raise ValueError(f"expected one value, not a {'list' if isinstance(value, list) else 'mapping'}")
        return convert(str(value), info.context or Folder())

    return GetPydanticSchema(
        lambda *_: core_schema.with_info_plain_validator_function(validate),
        lambda *_: {"type": "string"} | schema,
    )


def parsed(convert: Callable[[str], Any], **schema: Any) -> Any:
    return _kind(lambda text, _: convert(text), schema)


def one_of(*choices: str) -> Any:
    spellings = {choice.lower(): choice for choice in choices}

    def choose(text: str) -> str:
        if text.lower() not in spellings:
            raise ValueError(f"{quoted(text)} is not allowed; {did_you_mean(text, choices)}")
        return spellings[text.lower()]

    return parsed(choose, enum=list(choices))


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and "," in value:  # as one pattern, it would silently match nothing
        raise ValueError("write a list in brackets, as in [a, b]")
    return [] if value is None else [value] if isinstance(value, str) else value


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


OrEmpty = BeforeValidator(_or_empty)
Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]


def globs(pattern: Callable[[str], str], kind: type[Globs] = Globs) -> Any:
    patterns = Annotated[Many[Annotated[str, parsed(pattern)]], AfterValidator(kind)]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(patterns))


def _did_pattern(text: str) -> Globs:
    if text.lower() in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError('is not true or false; list DIDs, or write "*" for all')
    return Globs([text])


def _as_entries(value: Any) -> Any:
    entries = [value] if isinstance(value, dict) else _as_list(value)
    return [{"did": each} if isinstance(each, str) else each for each in entries]


def _entries_as_written(schema: Any, handler: Any) -> Any:
    entry = {"anyOf": [{"type": "string"}, handler(schema)["anyOf"][0]["items"]]}
    return {"anyOf": [{"type": "array", "items": entry}, entry, {"type": "null"}]}


DidPattern = Annotated[Globs, parsed(_did_pattern)]
# These are sections with a `did`. An entry that is only a pattern stands for `{did: PATTERN}`.
DidEntries = Annotated[
    tuple[T, ...],
    BeforeValidator(_as_entries),
    GetPydanticSchema(get_pydantic_json_schema=_entries_as_written),
]

_TEXT = ["string", "number", "boolean"]  # an editor reads `123` and `no` as these
_DURATION = {"type": ["string", "integer"], "pattern": r"^([0-9.]+ *(ms|s|m|h|d)|0)$", "maximum": 0}

Text = Annotated[str, parsed(str, type=_TEXT)]
Name = Annotated[str, parsed(parse.name)]
Scope = Annotated[str, parsed(parse.word, type=_TEXT)]
HeaderName = Annotated[str, parsed(parse.header_name)]
Location = Annotated[Literal["header", "query", "cookie"], one_of("header", "query", "cookie")]
Did = Annotated[str, parsed(parse.did, pattern="^did:")]
Wallet = Annotated[str, parsed(parse.wallet, type=["string", "integer"])]
Score = Annotated[float, Field(ge=0, le=100, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=10**15)]
Duration = Annotated[float, parsed(parse.duration, **_DURATION)]
Period = Annotated[float, parsed(parse.period, **_DURATION)]  # above zero
Size = Annotated[int, parsed(parse.size, type=["string", "integer"])]
Room = Annotated[int, parsed(parse.room, type=["string", "integer"])]
Price = Annotated[Money | None, parsed(Money.parse)]
CallRate = Annotated[Rate | None, parsed(parse.rate)]
KeyHash = Annotated[bytes, parsed(parse.key_hash, pattern="^sha256:")]
Function = Annotated[Plugin, parsed(parse.plugin)]

Listen = Annotated[Address, parsed(parse.address)]
Cidr = Annotated[IPv4Network | IPv6Network, parsed(parse.network)]
Url = Annotated[str, parsed(parse.url)]
AgentUrl = Annotated[str, parsed(parse.base_url)]
BaseUrl = Annotated[str, parsed(lambda text: parse.base_url(text).rstrip("/"))]

Patterns = Annotated[Globs, globs(str)]
HostPatterns = Annotated[Globs, globs(str.lower)]
UserPatterns = Annotated[Globs, globs(parse.user_glob, UserGlobs)]

File = Annotated[Path, _kind(lambda text, folder: folder.file(text), {})]
CaFile = Annotated[Path, _kind(lambda text, folder: folder.authorities(text), {})]
KeyFile = Annotated[Secret, _kind(lambda text, folder: folder.key(text), {})]
TokenFile = Annotated[Secret, _kind(lambda text, folder: folder.token(text), {})]
ArchiveUrl = Annotated[str, _kind(lambda text, folder: folder.archive(text), {})]
StoreUrl = Annotated[str, _kind(lambda text, folder: folder.store(text), {})]
