"""The section that says which users an agent works for, and whose word for them counts."""

from a2a_proxy.config.kinds import DidEntries, DidPattern, Section, UserPatterns, key


class Voucher(Section):
    did: DidPattern = key("The DID, or a glob.")
    users: UserPatterns = key("The users or globs that it may vouch for.", ["*"])


class Users(Section):
    allow: UserPatterns = key("Users that count: wallet addresses, `jwt:ISSUER#SUBJECT`, or globs.", ["*"])
    deny: UserPatterns = key("Those that do not. Wins over `allow`.", [])
    vouched_by: DidEntries[Voucher] = key(
        "DIDs or globs whose word for a user counts, at the start of a chain. Or `{did, users}`.", []
    )
    required: bool = key("Every call needs a user: by a token, a chain or a delegation.", False)
    in_metadata: bool = key(
        'Also give the `Trust-` facts in `message.metadata["urn:a2a-trust-proxy:trust:v1"]`.', False
    )
