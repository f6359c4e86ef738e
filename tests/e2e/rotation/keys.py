"""A rotation by hand, and a host for the DID document."""

from aiohttp import web

from a2a_proxy.crypto.did import document
from tests.support.names import identity, seed
from tests.support.stub import Stub


def steps(name):
    """Returns the names of an agent's keys after publish, switch and retire. The first of each signs."""
    new = f"{name}-next"
    return [name, new], [new, name], [new]


def with_keys(proxy, signing, *others):
    """Leaves only these keys in the proxy's folder, and returns the settings of an agent that has them."""
    for file in proxy.directory.glob("*.key"):
        if file.stem not in (signing, *others):
            file.unlink()
    for name in (signing, *others):
        if not (file := proxy.directory / f"{name}.key").exists():
            file.write_text(seed(name).hex())
    return {"key_file": f"{signing}.key", "other_key_files": [f"{name}.key" for name in others]}


async def give(proxy, agent, *keys):
    await proxy.reload({"agents": {agent: with_keys(proxy, *keys)}})
    assert [line["event"] for line in proxy.logs if "reload" in line["event"]][-1] == "reloaded"


async def rotate(proxy, agent):
    """Takes all three steps and restarts, so that nothing of the old key is left but in the store."""
    for keys in steps(agent):
        await give(proxy, agent, *keys)
    await proxy.stop()
    await proxy.start()


class DocumentHost(Stub):
    """Serves the document of `did`, and of each DID with a path below it. With no keys it answers 503."""

    def __init__(self, tls, *keys):
        super().__init__(self._answer, tls=tls)
        self.keys = keys
        self.did = f"did:web:localhost%3A{self.port}"
        self.config = {"network": {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)}}

    def _answer(self, request):
        if not self.keys:
            return web.Response(status=503)
        path = request.path.removesuffix("/did.json").removesuffix("/.well-known")
        first, *others = (identity(name).key.public for name in self.keys)
        return document(self.did + path.replace("/", ":"), first, self.url, others)
