"""The sections under an agent that say what it may be called for."""

from typing import Annotated

from a2a_proxy.config.kinds import (
    HostPatterns,
    OrEmpty,
    Price,
    Scope,
    Score,
    Section,
    Text,
    key,
)


class Consent(Section):
    scope: Scope = key("The scope that the user must have granted.")
    price: Price = key("What a call takes from the grant's limit, such as `25.00 USD`.", None)
    reason: Text = key("Shown to the user who is asked.", "This action needs your approval")


class Skill(Section):
    min_trust: Score = key("The lowest trust score for this skill.", 0)
    delegation: Annotated[Consent | None, OrEmpty] = key("The user's consent that this skill needs.", None)


class Webhooks(Section):
    allow: HostPatterns = key("Host globs for push notification URLs. Empty refuses all.", [])
