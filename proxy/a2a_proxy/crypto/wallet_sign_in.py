"""Sign-In with Ethereum (EIP-4361). Its message names the site, so a wallet can warn of phishing."""

from datetime import UTC, datetime

from yarl import URL


def message(page: URL, address: str, nonce: str, issued: int, expires: int) -> str:
    """Returns the text that the wallet signs.

    The chain is named only because the format needs one: nothing is read from it.
    """
    lines = (
        f"{page.host_port_subcomponent} wants you to sign in with your Ethereum account:",
        address,
        "",
        "See, approve and revoke what agents may do for you.",
        "",
        f"URI: {page}",
        "Version: 1",
        "Chain ID: 1",
        f"Nonce: {nonce}",
        f"Issued At: {_time(issued)}",
        f"Expiration Time: {_time(expires)}",
    )
    return "\n".join(lines)


def _time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
