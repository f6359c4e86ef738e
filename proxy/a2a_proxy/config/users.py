"""The section that says which users an agent works for."""

from a2a_proxy.config.kinds import (
    Section,
    WalletPatterns,
    key,
)


class Users(Section):
    allow: WalletPatterns = key("Wallet addresses or globs whose delegations count.", ["*"])
    deny: WalletPatterns = key("Those whose delegations do not. Wins over `allow`.", [])
