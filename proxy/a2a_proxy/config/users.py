"""The section that says which users an agent works for, and whose word for them counts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, GetPydanticSchema

from a2a_proxy.config.kinds import Many, Patterns, Section, UserPatterns, key


class Voucher(Section):
    did: Patterns = key("The DID, or a glob.")
    users: UserPatterns = key("The users or globs that it may vouch for.", ["*"])


def _as_mapping(value: Any) -> Any:
    return {"did": value} if isinstance(value, str) else value


def _text_or_mapping(schema: Any, handler: Any) -> Any:
    return {"anyOf": [{"type": "string"}, handler(schema)]}


def _lone_mapping(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Vouchers = Annotated[
    Many[
        Annotated[
            Voucher,
            BeforeValidator(_as_mapping),
            GetPydanticSchema(get_pydantic_json_schema=_text_or_mapping),
        ]
    ],
    BeforeValidator(_lone_mapping),
]


class Users(Section):
    allow: UserPatterns = key("Users that count: wallet addresses, `jwt:ISSUER#SUBJECT`, or globs.", ["*"])
    deny: UserPatterns = key("Those that do not. Wins over `allow`.", [])
    vouched_by: Vouchers = key(
        "DIDs or globs whose word for a user counts, at the start of a chain. An entry may be a mapping.", []
    )
    required: bool = key("Every call needs a user: by a token, a chain or a delegation.", False)
    in_metadata: bool = key(
        'Also give the `Trust-` facts in `message.metadata["urn:a2a-trust-proxy:trust:v1"]`.', False
    )
