"""A person at the company's app: `python user.py NAME ask TEXT`, or `python user.py NAME get TASK`.

The variables ISSUER and PLANNER_URL say where to sign in, and whom to call.
"""

import asyncio
import os
import secrets
import sys
from base64 import urlsafe_b64encode
from hashlib import sha256

import aiohttp
from yarl import URL

APP = {"client_id": "app", "redirect_uri": "http://127.0.0.1/done"}


async def sign_in(issuer, name):
    """Goes through the authorization code flow as a browser would, and returns the access token."""
    verifier = secrets.token_urlsafe(32)
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
    wanted = {"response_type": "code", "scope": "openid trips", "code_challenge_method": "S256"}
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:

        async def redirect(url, form=None):
            async with browser.request(
                "POST" if form else "GET", url, data=form, allow_redirects=False
            ) as page:
                return page.url.join(URL(page.headers["Location"]))

        url = await redirect(URL(f"{issuer}/auth") % {**APP, **wanted, "code_challenge": challenge})
        for form in ({"prompt": "login", "login": name, "password": "any"}, {"prompt": "consent"}):
            url = await redirect(await redirect(url, form))
        grant = {"grant_type": "authorization_code", "code": url.query["code"], "code_verifier": verifier}
        async with browser.post(f"{issuer}/token", data=APP | grant, raise_for_status=True) as reply:
            return (await reply.json())["access_token"]


async def main(name, action, text):
    headers = {"Authorization": f"Bearer {await sign_in(os.environ['ISSUER'], name)}", "A2A-Version": "1.0"}
    message = {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": [{"text": text}]}
    method, params = {"ask": ("SendMessage", {"message": message}), "get": ("GetTask", {"id": text})}[action]
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    async with aiohttp.request("POST", os.environ["PLANNER_URL"], json=call, headers=headers) as reply:
        answer = await reply.json()
    if "error" in answer:
        print(f"{name} is refused: {answer['error']['message']}")
        return
    task = answer["result"].get("task", answer["result"])
    said = task["artifacts"][-1] if "artifacts" in task else task["status"]["message"]
    print(f"{name} is told: {said['parts'][0]['text']} Task {task['id']}")


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[2] not in ("ask", "get"):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
