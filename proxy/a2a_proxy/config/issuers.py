"""The `callers.jwt` section, which says which of an issuer's tokens identify a caller."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, GetPydanticSchema, WithJsonSchema

from a2a_proxy.config.kinds import File, Many, Scope, Section, Text, TokenFile, Url, key, one_of
from a2a_proxy.crypto.jwks import SigningKey, signing_keys

MAX_JWKS = 2**20
ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
)

Algorithm = Annotated[str, one_of(*ALGORITHMS)]


def _read_keys(path: Path) -> tuple[SigningKey, ...]:
    try:
        with path.open("rb") as file:
            keys = signing_keys(json.loads(file.read(MAX_JWKS)))
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise ValueError(
            f'{path} must hold a JWKS of at most 1MiB: JSON, as in {{"keys": [...]}}{where}'
        ) from None
    if not keys:
        raise ValueError(f"{path} has no public signing key in a list named `keys`")
    return keys


def _flattened(claims: Any) -> Any:
    """Claims that are written nested get their names joined by dots."""

    def leaves(mapping: dict[str, Any], start: str) -> Iterator[tuple[str, Any]]:
        for name, value in mapping.items():
            if isinstance(value, dict) and value:
                yield from leaves(value, f"{start}{name}.")
            else:
                yield start + name, value

    if not isinstance(claims, dict):
        return {} if claims is None else claims
    flat = list(leaves(claims, ""))
    if len(dict(flat)) < len(flat):
        raise ValueError("names one claim twice")
    return dict(flat)


def _sole(value: Any) -> Any:
    """Accepts one value, or a list of one.

    A longer list could mean all of its values or any of them, and the wrong guess would admit too many.
    """
    if isinstance(value, list) and len(value) > 1:
        raise ValueError("takes one value; to admit any of several, list the issuer once for each")
    return value[0] if isinstance(value, list) and value else value


def _listed(value: Any) -> Any:
    """Wraps a single value in a list.

    Unlike `Many`, this takes a lone mapping, and a lone value with a comma.
    """
    return value if isinstance(value, list) else [value]


JwksFile = Annotated[
    tuple[SigningKey, ...],
    GetPydanticSchema(
        lambda _, handler: handler.generate_schema(Annotated[File, AfterValidator(_read_keys)])
    ),
]
ClaimValue = Annotated[
    Text, BeforeValidator(_sole), WithJsonSchema({"type": ["string", "number", "boolean", "object", "array"]})
]


class Jwt(Section):
    issuer: Text = key("The exact `iss` that a token must have.")
    audience: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = key(
        "A token's `aud` must include one of these. Optional only if `claims` identifies the client.", []
    )
    scopes: Many[Scope] = key("A token must have all of these scopes.", [])
    claims: Annotated[dict[Text, ClaimValue], BeforeValidator(_flattened)] = key(
        "Required claims, as `NAME: VALUE`. The claim must equal the value, or contain it if the claim is a "
        "list. Use dots for nested claims.",
        {},
    )
    subject_claim: Text = key("The claim that names the caller, as `jwt:ISSUER#VALUE`.", "sub")
    users: bool = key(
        "This issuer's subjects are people. The subject becomes the call's user, even if the call also has "
        "a proof.",
        False,
    )
    share_claims: Many[Text] = key(
        "The user's claims to pass to the agent and to later hops. At most 2KiB as JSON.", []
    )
    jwks_url: Url | None = key(
        "The URL of the issuer's keys. Default: found by discovery under `issuer`.", None
    )
    jwks_file: JwksFile | None = key("The issuer's keys as a JWKS file, in place of `jwks_url`.", None)
    jwks_token_file: TokenFile | None = key(
        "A file with a bearer token for fetching the keys. It is sent only to the origin of `jwks_url`, or "
        "else of `issuer`.",
        None,
    )
    token_url: Url | None = key("The issuer's token endpoint, so that the card can declare OAuth2.", None)
    algorithms: Many[Algorithm] = key(
        "The accepted algorithms: `RS`, `PS` or `ES` with 256, 384 or 512, `EdDSA` and `Ed25519`. Symmetric "
        "ones are not supported.",
        ["RS256", "ES256", "EdDSA"],
    )

    @property
    def is_discovered(self) -> bool:
        return not (self.jwks_url or self.jwks_file)


def _one_or_a_list(schema: Any, handler: Any) -> Any:
    listed = handler(schema)["anyOf"][0]
    return {"anyOf": [listed["items"], listed]}


JwtIssuers = Annotated[
    tuple[Jwt, ...], BeforeValidator(_listed), GetPydanticSchema(get_pydantic_json_schema=_one_or_a_list)
]
