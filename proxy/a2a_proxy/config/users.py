"""The `users` section, which says which users an agent works for, and who may vouch for them."""

from functools import cached_property
from typing import Annotated

from a2a_proxy.config import parse
from a2a_proxy.config.credentials import BASIC, POST
from a2a_proxy.config.issuers import ALGORITHMS, Jwt
from a2a_proxy.config.kinds import (
    DidEntries,
    DidPattern,
    Many,
    OrEmpty,
    Scope,
    Section,
    Text,
    TokenFile,
    UserPatterns,
    key,
    one_of,
    parsed,
)

CONSENT_PATH = "/trust/"


def _issuer(text: str) -> str:
    """Validates an issuer's URL without normalizing it, since users' names contain it exactly."""
    parse.base_url(text)
    return text


class Voucher(Section):
    did: DidPattern = key("The signer's DID, or a glob.")
    users: UserPatterns = key("The users or globs that it may vouch for.", ["*"])


class Login(Section):
    issuer: Annotated[str, parsed(_issuer)] = key(
        "The OpenID provider, exactly as in the `iss` of its users' tokens."
    )
    client_id: Text = key(
        "The proxy's client id at the provider. Register the redirect URI `PUBLIC_URL/trust/callback`."
    )
    client_secret_file: TokenFile | None = key(
        "A file with the client's secret. Omit it for a public client.", None
    )
    auth_method: Annotated[str, one_of(BASIC, POST)] = key("How the client sends its secret.", BASIC)
    subject_claim: Text = key("The ID token's claim that names the user.", "sub")
    scopes: Many[Scope] = key("Scopes to request besides `openid`, if `subject_claim` needs one.", [])

    @property
    def identity(self) -> tuple[str, str, str]:
        """Returns the settings that decide who can sign in, and under which names."""
        return self.issuer, self.client_id, self.subject_claim

    @cached_property
    def id_tokens(self) -> Jwt:
        """Says which ID tokens count."""
        return Jwt.model_validate(
            {
                "issuer": self.issuer,
                "audience": self.client_id,
                "subject_claim": self.subject_claim,
                "algorithms": list(ALGORITHMS),
            }
        )


class Users(Section):
    allow: UserPatterns = key("Users or globs to admit.", ["*"])
    deny: UserPatterns = key("Users or globs to refuse. Overrides `allow`.", [])
    vouched_by: DidEntries[Voucher] = key(
        "DIDs or globs that are trusted to name a user, as the first signer of a user chain. An entry may "
        "also be `{did, users}`.",
        [],
    )
    required: bool = key("Require a user on every call, from a token, a user chain or a delegation.", False)
    in_metadata: bool = key(
        "Also write the values of the `Trust-` headers into "
        '`message.metadata["urn:a2a-trust-proxy:trust:v1"]`.',
        False,
    )
    login: Annotated[Login | None, OrEmpty] = key(
        "Turns on the consent page, with OpenID Connect sign-in.", None
    )
    wallets: bool = key("Turns on the consent page for users with a browser wallet.", False)

    @property
    def has_page(self) -> bool:
        return self.wallets or self.login is not None
