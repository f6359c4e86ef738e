"""The `credentials` sections, which hold what the proxy presents to a peer or to its own agent."""

from hashlib import sha256
from typing import Annotated, Self

from pydantic import AfterValidator, GetPydanticSchema, PrivateAttr, model_validator

from a2a_proxy.config.files import check_certificate, read_secret
from a2a_proxy.config.kinds import (
    File,
    HeaderName,
    Location,
    Many,
    OrEmpty,
    Scope,
    Section,
    Text,
    TokenFile,
    Url,
    key,
    one_of,
)
from a2a_proxy.config.values import Secret
from a2a_proxy.crypto.client_assertion import ALGORITHMS, ClientKey
from a2a_proxy.wire.key_pair import KeyPair

BASIC, POST, PRIVATE_KEY_JWT = "client_secret_basic", "client_secret_post", "private_key_jwt"
CLIENT_CREDENTIALS, TOKEN_EXCHANGE = "client_credentials", "token_exchange"

_OF_ASSERTION = ("private_key_file", "key_id", "cert_file", "algorithm", "assertion_audience")

# This is like a TokenFile, and may have several lines.
_READ = Annotated[File, AfterValidator(read_secret)]
PemFile = Annotated[Secret, GetPydanticSchema(lambda _, handler: handler.generate_schema(_READ))]


class OutboundKey(Section):
    file: TokenFile = key("A file with the API key.")
    location: Location = key("Where to send the key: `header`, `query` or `cookie`.", "header", alias="in")
    name: HeaderName = key("The name of that header, query parameter or cookie.", "X-API-Key")


class OAuth2(Section):
    token_url: Url = key("The token endpoint.")
    client_id: Text = key("The client id.")
    grant: Annotated[str, one_of(CLIENT_CREDENTIALS, TOKEN_EXCHANGE)] = key(
        f"`{TOKEN_EXCHANGE}` exchanges the user's token for one that the peer accepts (RFC 8693).",
        CLIENT_CREDENTIALS,
    )
    subject_token_type: Annotated[str, one_of("access_token", "id_token", "jwt")] = key(
        f"The type that `{TOKEN_EXCHANGE}` declares for the user's token.", "access_token"
    )
    auth_method: Annotated[str, one_of(BASIC, POST, PRIVATE_KEY_JWT)] = key(
        f"How the client authenticates. Default: `{BASIC}`, or `{PRIVATE_KEY_JWT}` with `private_key_file`.",
        None,
    )
    client_secret_file: TokenFile | None = key("A file with the client's secret.", None)
    private_key_file: PemFile | None = key("The client's RSA or EC key, as PEM or a JWK.", None)
    key_id: Text | None = key("The `kid` of the client's key. Default: the JWK's own, if any.", None)
    cert_file: PemFile | None = key(
        "The certificate of the client's key, by which Microsoft Entra identifies the key.", None
    )
    algorithm: Annotated[str, one_of(*ALGORITHMS)] | None = key(
        "The algorithm that signs the client assertion. Default: RS256, or the one for the key's curve.", None
    )
    assertion_audience: Text | None = key("The client assertion's `aud`. Default: `token_url`.", None)
    scopes: Many[Scope] = key("The scopes to request.", [])
    audience: Text | None = key("The audience to request.", None)
    resource: Many[Text] = key("The resources to request, as in RFC 8707.", [])

    @model_validator(mode="after")
    def _can_authenticate(self) -> Self:
        self._fill(auth_method=self.auth_method or (PRIVATE_KEY_JWT if self.private_key_file else BASIC))
        signs = self.auth_method == PRIVATE_KEY_JWT
        needed = "private_key_file" if signs else "client_secret_file"
        if not getattr(self, needed):
            raise ValueError(f"needs {needed}, for auth_method {self.auth_method}")
        for name in ("client_secret_file",) if signs else _OF_ASSERTION:
            if getattr(self, name):
                raise ValueError(f"{name} is not used by auth_method {self.auth_method}; remove one of them")
        if signs:
            self.assertion()
        return self

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if "subject_token_type" in self.model_fields_set and self.grant != TOKEN_EXCHANGE:
            raise ValueError(f"subject_token_type needs `grant: {TOKEN_EXCHANGE}`")
        return self

    def assertion(self) -> str:
        """Returns a new one, for `private_key_jwt`."""
        assert self.private_key_file
        certificate = self.cert_file.text if self.cert_file else ""
        client_key = ClientKey(
            self.private_key_file.text, self.key_id or "", certificate, self.algorithm or ""
        )
        return client_key.assertion(self.client_id, self.assertion_audience or self.token_url)


class OutboundTls(Section):
    cert_file: File = key("The certificate and its chain, as PEM.")
    key_file: File = key("The certificate's key, as unencrypted PEM.")
    _key_pair: KeyPair = PrivateAttr()

    @model_validator(mode="after")
    def _loads(self) -> Self:
        check_certificate(self.cert_file, self.key_file)
        self._key_pair = KeyPair(self.cert_file, self.key_file, sha256(self.cert_file.read_bytes()).digest())
        return self


class Credential(Section):
    bearer_file: TokenFile | None = key("A file with a bearer token.", None)
    api_key: OutboundKey | None = key("Send an API key.", None)
    oauth2: OAuth2 | None = key("Fetch and send an OAuth2 token.", None)
    tls: Annotated[OutboundTls | None, OrEmpty] = key("Present a client certificate.", None)

    @model_validator(mode="after")
    def _one(self) -> Self:
        secrets = 3 - [self.bearer_file, self.api_key, self.oauth2].count(None)
        if secrets > 1 or not (secrets or self.tls):
            raise ValueError(
                "needs exactly one of bearer_file, api_key and oauth2, or tls, or tls and one of them"
            )
        return self

    @property
    def exchanges_token(self) -> bool:
        return self.oauth2 is not None and self.oauth2.grant == TOKEN_EXCHANGE

    @property
    def key_pair(self) -> KeyPair | None:
        return self.tls._key_pair if self.tls else None
