"""A did:web changes its key while the other side has its old document."""

from a2a_proxy.crypto import jws, proof
from tests.e2e.matrix.table import row
from tests.e2e.rotation.keys import DocumentHost, give
from tests.support.names import did, identity
from tests.support.tls import Tls


@row("rotation: a signature by a new key fetches the DID document again")
async def new_key(cell):
    """Outbound, the peer's key changes with the caller's. The two share one document's keys."""
    host = await cell.start(DocumentHost(Tls(cell.directory)))
    caller, peer = f"{host.did}:alice", f"{host.did}:hotels"
    await cell.open(**host.config)
    if cell.outbound:
        cell.registry["hotels"]["did"] = peer
        cell.front.config["agents"]["alice"]["did"] = caller
        cell.guard.config["agents"]["hotels"]["did"] = peer
        await cell.reload()

    for key, operation in ("old", "send"), ("new", "stream"):
        host.keys, request = [key], cell.request(operation)
        if not cell.outbound:
            claims = jws.parse(request.headers["Trust-Proof"], proof.CALL).claims | {"iss": caller}
            request.headers["Trust-Proof"] = jws.sign(identity(key).key, proof.CALL, claims)
        else:
            await give(cell.front, "alice", key)
            await give(cell.guard, "hotels", key)
            if cell.binding == "GRPC":
                request.headers["Trust-Target"] = request.headers["Trust-Target"].replace(did("hotels"), peer)
            else:
                request.url = request.url.replace(did("hotels"), peer)
        reply = await request.send()

        assert (reply.refusal, reply.error) == (None, None), reply
        assert not cell.outbound or reply.info["responseVerified"]
    assert len(host.seen) == (4 if cell.outbound else 2)
