"""A hotel whose bookings cost 0.10 USD."""

from urllib.parse import quote

FLOW = "urn:a2a:flow-request:v1"
REASON = "Booking needs your approval"
PRICED = {
    "default_skill": "search",
    "skills": {
        "search": {},
        "book": {"delegation": {"scope": "hotel-booking", "price": "0.10 USD", "reason": REASON}},
    },
}


async def looked_up(proxy, grant):
    """What the admin API says of a signed delegation."""
    terms = grant["delegation"]
    return (await proxy.admin(f"/api/grants/{terms['userAddress']}/{quote(terms['nonce'], safe='')}")).json
