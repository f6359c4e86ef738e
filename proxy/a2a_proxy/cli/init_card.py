"""Finds the agent's card for `init`, and says what to do if there is none."""

import asyncio
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from a2a_proxy.cli.common import fail
from a2a_proxy.config.errors import printable
from a2a_proxy.config.files import Folder
from a2a_proxy.config.models import Credential, Network
from a2a_proxy.directory.card_finder import NoCard
from a2a_proxy.directory.card_review import CardReview, review
from a2a_proxy.directory.client import FetchError
from a2a_proxy.wire.refusal import Refusal


def find(url: str, credentials: dict[str, Any], network: dict[str, str], folder: Path) -> CardReview:
    """Fetches the card with the `credentials` and `network` that the config in `folder` will have."""
    files = Folder(folder.absolute())
    try:
        credential = Credential.model_validate(credentials, context=files) if credentials else None
        settings = Network.model_validate(network, context=files)
    except ValidationError as error:
        fault = error.errors()[0]
        fail(f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}", 2)
    try:
        return asyncio.run(review(url, credential, settings))
    except NoCard as none:
        tried = [f"  {place.with_query(None)}: {printable(str(miss))}" for place, miss in none.misses]
        remedy = _remedy([miss for _, miss in none.misses], bool(credentials))
        fail("\n".join(["Found no agent card that the proxy can use:", *tried, remedy]))
    except Refusal as refusal:
        fail(f"The card cannot be read: {printable(refusal.advice)}. Give the URL that it is redirected to.")


def _remedy(misses: list[FetchError], has_credential: bool) -> str:
    """Says what to do. It names this command's options, since there is no config yet."""
    statuses, causes = {miss.status for miss in misses}, " ".join(map(str, misses))
    if statuses & {401, 403}:
        if has_credential:
            return "The agent refused the credential, which would be its `credentials` in the config."
        return (
            "The card is locked. Give --bearer-file or --api-key-file, which set the agent's `credentials`."
        )
    if "network.ca_file" in causes:
        return "Give --ca-file, which sets `network.ca_file`."
    if any(not 0 < status < 500 for status in statuses):
        return "Is the agent running? If its card is elsewhere, give the card's URL."
    if 200 in statuses:
        advice = "Correct the card. If it is elsewhere, give its URL, which becomes the agent's `card_url`."
    else:
        advice = "Give the URL of the card itself, which becomes the agent's `card_url`."
    return (
        f"{advice}\nA service that is not A2A has no card. Make its key with `a2a-proxy keygen`, "
        "and write its config by hand, with `protocol: http`."
    )
