"""`/api/refusals`."""

import asyncio
from urllib.parse import quote, urlencode

import aiohttp
import pytest

from a2a_proxy.telemetry.refusals import ROOM
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import ENVELOPE, PROOF, UNSIGNED, Caller
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.waiting import eventually


async def listed(proxy, **filters):
    reply = await proxy.admin(f"/api/refusals?{urlencode({'limit': 1000} | filters)}")
    assert reply.status == 200, reply
    return reply.json["items"]


def written_at(line):
    path, _, number = line.rpartition(":")
    with open(path) as file:
        return file.readlines()[int(number) - 1].strip()


async def test_an_unsigned_call_is_listed_with_its_cause_and_the_rules_line(stage):
    scene = await stage(hotels={"callers": {"accept": ["proof"]}}, outbound=False)
    reply = await scene.caller(sign=UNSIGNED).send()

    [refused] = await listed(scene.inbound)
    assert written_at(refused.pop("line")) == "accept:"
    assert refused.pop("detail") in reply.error["message"] and refused.pop("at") > 1e12
    assert refused == {
        "request_id": reply.headers["X-Request-Id"],
        "side": "inbound",
        "agent": "hotels",
        "outcome": "SIGNATURE_REQUIRED",
        "status": 401,
        "caller": None,
        "verified": False,
        "callee": did("hotels"),
        "peer": None,
        "operation": "SendMessage",
        "rule": None,
        "setting": "callers.accept",
        "waived": False,
        "has_receipt": False,
    }


async def test_a_caller_that_fails_to_prove_its_name_is_listed_as_unverified(stage):
    scene = await stage(outbound=False)
    expired, misdirected, old_envelope = scene.caller(), scene.caller(), scene.caller(sign=ENVELOPE)
    expired.clock_error = old_envelope.clock_error = -10_000
    misdirected.audience = did("bob")
    lost = Caller("alice", f"{scene.inbound.inbound_url}/agents/motels", did("hotels"))
    for caller in (expired, misdirected, old_envelope, lost):
        await caller.send()
    await scene.caller().raw(b"{").send()

    found = await listed(scene.inbound, party="ALI")
    assert sorted(each["outcome"] for each in found) == [
        *("AGENT_NOT_FOUND", "MALFORMED_REQUEST", "SIGNATURE_EXPIRED", "SIGNATURE_EXPIRED", "WRONG_AUDIENCE")
    ]
    assert {(each["caller"], each["verified"]) for each in found} == {(did("alice"), False)}


async def test_a_bad_token_gives_its_subject_and_no_credential_is_kept(stage, start):
    issuer = await start(Issuer())
    callers = {
        "accept": ["jwt", "api_key"],
        "jwt": issuer.settings,
        "api_key": {"keys": {"k": "sha256:" + "ab" * 32}},
    }
    scene = await stage(hotels={"callers": callers}, outbound=False)
    token, key = issuer.token(exp=1), "a key that nobody knows"
    odd = ("a.b", "a.e30.c", "a.WzFd.c", issuer.token(sub=["x"]), issuer.token(iss=7))

    for headers in (*({"Authorization": f"Bearer {each}"} for each in (token, *odd)), {"X-API-Key": key}):
        assert (await scene.caller(sign=UNSIGNED, headers=headers).send()).status == 401

    found = await listed(scene.inbound)
    assert [each["caller"] for each in found if each["caller"]] == [f"jwt:{issuer.url}#ann"]
    assert len(found) == 7 and not any(each["verified"] for each in found)
    assert not any(secret in readable(found) for secret in (*token.split("."), key))


@pytest.mark.parametrize(
    ("hotels", "setting", "written"),
    [
        ({"callers": {"min_trust": 95}}, "callers.min_trust", "min_trust: 95"),
        ({"callers": {"rate": "1/h"}}, "callers.rate", "rate: 1/h"),
        ({"skills": {"a": {}}}, "skills", "skills:"),
        ({"default_skill": "a", "skills": {"a": {"min_trust": 99}}}, "skills.a.min_trust", "min_trust: 99"),
        (
            {
                "rules": [
                    {"name": "never", "when": "false", "then": "deny"},
                    {"name": "always", "when": "true", "then": "deny", "reason": "see callers.allow"},
                ]
            },
            "rules",
            "- name: always",
        ),
    ],
)
@pytest.mark.parametrize("mode", ["enforce", "audit"])
async def test_the_line_is_that_of_the_setting_that_refused(stage, hotels, setting, written, mode):
    scene = await stage(hotels=hotels | {"mode": mode}, outbound=False)
    await scene.caller().send()
    await scene.caller().send()

    refused = (await listed(scene.inbound))[0]
    assert (refused["setting"], written_at(refused["line"])) == (setting, written)
    assert (refused["verified"], refused["has_receipt"], refused["waived"]) == (True, True, mode == "audit")


async def test_lines_follow_a_reload_and_a_callers_text_names_no_setting(stage):
    scene = await stage(outbound=False)
    await scene.inbound.reload({"limits": {"body": "1KiB"}})
    await scene.caller().send("x" * 2000)
    sly = scene.caller()
    sly.audience = "x limits.body"
    await sly.send()

    found = {each["outcome"]: each for each in await listed(scene.inbound)}
    assert written_at(found["TOO_LARGE"]["line"]) == "body: 1KiB"
    assert found["WRONG_AUDIENCE"]["setting"] is None


async def test_filters(stage):
    scene = await stage(hotels={"mode": "audit", "callers": {"min_trust": 50}}, outbound=False)
    misdirected = scene.caller()
    misdirected.audience = did("carol")
    replies = await misdirected.send(), await scene.caller("bob").send()
    await scene.caller(sign=UNSIGNED).send()
    wrong, low, unsigned = "WRONG_AUDIENCE", "TRUST_SCORE_BELOW_THRESHOLD", "SIGNATURE_REQUIRED"

    for filters, expected in [
        ({"agent": "HOTELS"}, {wrong, low, unsigned}),
        ({"outcome": "refused"}, {wrong}),
        ({"outcome": low}, set()),
        ({"outcome": "completed"}, set()),
        ({"outcome": "would refuse"}, {low, unsigned}),
        ({"outcome": f"would refuse {low}"}, {low}),
        ({"waived": "true", "outcome": low}, {low}),
        ({"waived": "false"}, {wrong}),
        ({"party": "Anonymous"}, {unsigned}),
        ({"caller": did("bob")}, {low}),
        ({"request": f" {replies[0].headers['X-Request-Id']} "}, {wrong}),
    ]:
        assert {each["outcome"] for each in await listed(scene.inbound, **filters)} == expected, filters


async def test_a_flood_pushes_out_only_its_like(stage, each_store):
    scene = await stage(outbound=False, store=each_store)

    def late(name):
        caller = scene.caller(name)
        caller.clock_error = -1000
        return caller.send()

    await late("alice")
    await scene.caller(sign=UNSIGNED).send()
    for n in range(0, 3 * ROOM, 25):
        await asyncio.gather(*(late(name) for i in range(n, n + 25) for name in ("bob", f"stranger {i}")))
    await scene.inbound.stop()
    await scene.inbound.start()

    callers = [each["caller"] for each in await listed(scene.inbound)]
    assert (callers.count(did("alice")), callers.count(None), len(callers)) == (1, 1, 2 * ROOM + 1)


async def test_replicas_share_one_list(stage, start, redis_url):
    scene = await stage(outbound=False, store=redis_url)
    proxies = scene.inbound, await start(scene.inbound.replica())
    sent = [await Caller("eve", each.url("hotels"), sign=UNSIGNED).send() for each in proxies * 3]
    await asyncio.gather(*(each.stop() for each in proxies))  # Both write the same list at once.
    await scene.inbound.start()

    found = await listed(scene.inbound)
    assert sorted(each["request_id"] for each in found) == sorted(r.headers["X-Request-Id"] for r in sent)


@pytest.mark.slow
@pytest.mark.parametrize(("fail", "mend"), [("kill", "start"), ("freeze", "thaw")])
async def test_what_is_refused_in_an_outage_shows_during_it_and_once_after_it(
    stage, start, tmp_path, fail, mend
):
    async def seen_by(proxy):
        stats, refusals = await asyncio.gather(proxy.admin("/api/stats"), proxy.admin("/api/refusals"))
        outcomes = sorted(each["outcome"] for each in refusals.json["items"])
        return stats.json["refusals"], outcomes, bool(stats.json["problem"]), bool(refusals.json["problem"])

    with RedisServer(tmp_path) as redis:
        scene = await stage(outbound=False, store=redis.url)
        other = await start(scene.inbound.replica())
        getattr(redis, fail)()
        await scene.caller(sign=UNSIGNED).send()
        await scene.caller().send()
        expected = {"SIGNATURE_REQUIRED": 1, "STORE_UNAVAILABLE": 1}

        assert await seen_by(scene.inbound) == (expected, [*expected], True, True)
        await scene.inbound.logged(event="store down")
        assert "unavailable" in (await scene.inbound.admin("/api/status")).json["store"]["detail"]
        getattr(redis, mend)()
        await scene.inbound.logged(event="store up")

        assert await seen_by(scene.inbound) == (expected, [*expected], False, False)
        assert (await scene.inbound.admin("/api/status")).json["store"] is None

        async def is_shared():
            return await seen_by(other) == (expected, [*expected], False, False)

        await eventually(is_shared)


@pytest.mark.parametrize("sign", [PROOF, UNSIGNED])
async def test_a_flood_in_a_callers_name_from_elsewhere_leaves_its_refusal(stage, sign):
    scene = await stage(outbound=False)
    alice, forger = scene.caller(sign=sign), scene.caller("eve", sign=sign, did=did("alice"))
    alice.clock_error = forger.clock_error = -1000
    sought = (await alice.send()).headers["X-Request-Id"]

    forged, elsewhere = forger.request(), aiohttp.TCPConnector(local_addr=("127.0.0.2", 0))
    async with aiohttp.ClientSession(connector=elsewhere) as session:
        for _ in range(ROOM + 5):
            async with session.post(forged.url, data=forged.body, headers=forged.headers) as reply:
                assert reply.status == 401

    found = await listed(scene.inbound)
    assert len(found) == ROOM and sought in [each["request_id"] for each in found]


async def test_a_refusal_keeps_no_login_of_a_url_and_no_key_of_a_body(stage):
    scene = await stage()
    proxy, plain = scene.outbound, "http://127.0.0.1:28001/a"
    for url in ("http://ann:hunter2@127.0.0.1:28001/", "http://127.0.0.1:28001/?key=hunter2", plain):
        caller = Caller("alice", proxy.via("alice", f"/url/{quote(url, safe='')}"), sign=UNSIGNED)
        assert (await caller.send()).refusal == "AGENT_NOT_FOUND"
    caller = Caller("alice", proxy.via("alice", f"/did/{did('hotels')}"), sign=UNSIGNED)
    body = caller.request(parts=[{"data": {"hunter2": 1, "again": 2}}]).body.replace(b"again", b"hunter2")
    assert "hunter2" in (await caller.raw(body).send()).error["message"]

    kept = [await listed(proxy), await proxy.receipts()]
    assert [len(each) for each in kept] == [4, 4] and "hunter2" not in readable([kept, proxy.logs])
    assert [plain in str(each) for each in kept] == [True, False]
