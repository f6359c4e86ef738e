"""How the S3 client finds its server and its key, and what it says when they are wrong."""

import asyncio
from codecs import BOM_UTF8
from datetime import timedelta

import pytest
from aiohttp import web

from a2a_proxy.archive import s3_client
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.network import Network
from a2a_proxy.server.archiving import LAST_SECONDS
from tests.support.egress import EgressProxy
from tests.support.ports import free_port
from tests.support.s3 import KEY_ID, READER_KEY_ID, READER_SECRET, SECRET, opened
from tests.support.service import HttpService
from tests.support.waiting import eventually


class Mock(HttpService):
    """Gives every request one answer. As S3 does, an error quotes what the request was signed with."""

    def __init__(self, status=200, code="", delay=0, tls=None):
        super().__init__(tls)
        self.status, self.code, self.delay, self.seen = status, code, delay, []

    async def handle(self, request):
        self.seen.append(request.headers)
        await request.read()
        await asyncio.sleep(self.delay)
        said = f"<Error><Code>{self.code}</Code><Message>{request.headers['Authorization']}</Message></Error>"
        return web.Response(status=self.status, text=said if self.code else "", headers={"ETag": '"1"'})


async def failure(work):
    with pytest.raises(ArchiveError) as raised:
        await work
    said = str(raised.value)
    assert len(said) < 300 and "\n" not in said
    assert not any(each in said for each in (KEY_ID, SECRET, READER_KEY_ID, READER_SECRET, "Signature="))
    return said


def each_request(bucket):
    yield bucket.prepare()
    yield bucket.get("a/b")
    yield bucket.get("a/b", 1, 5)
    yield bucket.replace("a/b", b"data")
    yield bucket.delete("a/b")
    yield anext(bucket.objects("a"))
    yield bucket.folders("a")


def with_key(settings, folder, key_id, secret):
    (folder / "id").write_bytes(BOM_UTF8 + f"{key_id}\r\n".encode())
    (folder / "secret").write_text(f"{secret}\n")
    return settings | {
        "access_key_id_file": str(folder / "id"),
        "secret_access_key_file": str(folder / "secret"),
    }


@pytest.mark.parametrize("end", ["", "\n"])
async def test_a_url_and_the_usual_variables_are_enough(s3, settings, monkeypatch, end):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value + end)
    assert await opened({"url": settings["url"] + "/"}).create("a/b", b"data")
    assert s3.client.get(settings["url"].split("/", 3)[3] + "/a/b").bytes() == b"data"


async def test_a_bucket_needs_no_prefix(s3):
    assert await opened(s3.settings("")).create("top/b", b"data")
    assert s3.client.get("top/b").bytes() == b"data"


async def test_the_config_wins_over_the_variables(settings, start, monkeypatch):
    ours, theirs = await start(Mock()), await start(Mock())
    variables = {"ENDPOINT_URL_S3": theirs.url, "REGION": "us-west-2", "ACCESS_KEY_ID": "OTHER"}
    for name, value in (variables | {"SECRET_ACCESS_KEY": "other", "SESSION_TOKEN": "other"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    await opened(settings | {"endpoint": ours.url, "region": "eu-north-1"}).replace("a", b"data")
    (headers,) = ours.seen
    assert f"Credential={KEY_ID}/" in headers["Authorization"] and "/eu-north-1/" in headers["Authorization"]
    assert "X-Amz-Security-Token" not in headers and not theirs.seen


def test_an_empty_variable_is_no_endpoint(settings, monkeypatch):
    """It makes no request."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", "")
    section = ArchiveSettings.model_validate(settings | {"endpoint": None, "region": "eu-west-1"})
    assert "https://s3.eu-west-1.amazonaws.com" in s3_client.configured(section, Network()).config.values()


@pytest.mark.parametrize(
    ("change", "said"),
    [({"url": "file:///archive"}, "only for an s3:// `url`"), ({"access_key_id_file": None}, "give both")],
)
def test_keys_that_do_not_fit_together_are_refused(settings, change, said):
    with pytest.raises(ValueError, match=said):
        ArchiveSettings.model_validate(settings | change)


async def test_a_proxy_stops_in_time_while_its_archive_is_silent(settings, start, run_proxy, agent):
    server = await start(Mock(delay=100))
    config = {"archive": settings | {"endpoint": server.url}, "agents": {"hotels": {"url": agent.url}}}
    proxy = await run_proxy(config, process=True)
    await eventually(lambda: server.seen)

    await asyncio.wait_for(proxy.stop(), LAST_SECONDS + 5)

    assert proxy.runner.process.returncode == 0
    assert "stray" not in {line["event"] for line in proxy.logs}


async def test_a_rotated_key_is_used_without_a_restart(settings, tmp_path):
    bucket = opened(with_key(settings, tmp_path, READER_KEY_ID, READER_SECRET))
    assert await bucket.get("a/b") is None
    assert "s3:PutObject" in await failure(bucket.prepare())
    with_key(settings, tmp_path, KEY_ID, SECRET)
    await asyncio.sleep(0.3)
    assert await bucket.create("a/b", b"data")
    (tmp_path / "secret").unlink()
    await asyncio.sleep(0.3)
    assert "`secret_access_key_file` cannot be read" in await failure(bucket.get("a/b"))


@pytest.mark.parametrize(
    ("key_id", "secret", "said"),
    [("UNKNOWN", SECRET, "refuses the access key"), (KEY_ID, READER_SECRET, "the secret is not that of")],
)
async def test_a_wrong_key_is_named_by_each_request(settings, tmp_path, key_id, secret, said):
    for request in each_request(opened(with_key(settings, tmp_path, key_id, secret))):
        assert said in await failure(request)


async def test_a_missing_bucket_is_no_empty_archive(settings):
    bucket = opened(settings | {"url": "s3://no-such-bucket/prefix"})
    assert "the bucket does not exist" in await failure(bucket.get("a/b"))
    assert "the bucket does not exist" in await failure(anext(bucket.objects("a")))


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [
        (301, "PermanentRedirect", "Set `archive.region`"),
        (400, "AuthorizationHeaderMalformed", "Set `archive.region`"),
        (403, "RequestTimeTooSkewed", "clock"),
        (403, "AccessDenied", "s3:ListBucket"),
        (404, "", "is that of an S3 API (404)"),
        (409, "ConditionalRequestConflict", "Try again"),
        (503, "SlowDown", "failing or overloaded (503 SlowDown)"),
    ],
)
async def test_an_error_is_explained_and_not_quoted(settings, start, status, code, said):
    server = await start(Mock(status, code))
    requests = list(each_request(opened(settings | {"endpoint": server.url})))
    assert all(said in each for each in await asyncio.gather(*map(failure, requests)))
    assert len(server.seen) == len(requests) * (3 if status == 503 else 1)


@pytest.mark.parametrize(("status", "code"), [(200, ""), (501, "NotImplemented")])
async def test_a_server_without_conditional_writes_is_refused(settings, start, status, code):
    server = await start(Mock(status, code))
    assert "If-None-Match" in await failure(opened(settings | {"endpoint": server.url}).prepare())
    assert server.seen[0]["If-None-Match"] == "*"


async def test_a_server_that_is_down_or_silent_is_given_up(settings, start, monkeypatch):
    down = opened(settings | {"endpoint": f"http://127.0.0.1:{free_port()}"})
    assert all(
        "cannot be reached" in each for each in await asyncio.gather(*map(failure, each_request(down)))
    )
    monkeypatch.setattr(s3_client, "REQUEST_TIMEOUT", timedelta(seconds=0.1))
    silent = opened(settings | {"endpoint": (await start(Mock(delay=100))).url})
    assert all("in time" in each for each in await asyncio.gather(*map(failure, each_request(silent))))


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_REGION", "eu west"), ("AWS_SESSION_TOKEN", "a\nb"), ("AWS_CA_BUNDLE", "/none")]
)
async def test_a_malformed_variable_is_named(settings, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert f"{name}: " in await failure(opened(settings).get("a"))


async def test_a_private_authority_is_trusted_only_when_it_is_named(settings, start, tls, monkeypatch):
    server = await start(Mock(tls=tls))
    settings |= {"endpoint": server.url}
    assert "`network.ca_file`" in await failure(opened(settings).create("a", b""))
    assert await opened(settings, ca_file=str(tls.ca_file)).create("a", b"")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tls.ca_file))
    assert await opened(settings).create("a", b"")


async def test_https_to_a_plain_server_is_named(s3, settings):
    bucket = opened(settings | {"endpoint": s3.endpoint.replace("http", "https")})
    assert "does not speak TLS" in await failure(bucket.get("a"))


@pytest.mark.parametrize("is_secure", [False, True])
async def test_it_goes_through_the_egress_proxy_with_its_login(settings, start, tls, is_secure):
    server, egress = (
        await start(Mock(tls=tls if is_secure else None)),
        await start(EgressProxy("me:p@ss/wo:rd")),
    )
    settings |= {"endpoint": server.url}
    assert await opened(settings, proxy=egress.url, ca_file=str(tls.ca_file)).create("a", b"")
    assert egress.ports() == {server.port}
    wrong = opened(settings, proxy=egress.url.replace("p@ss", "guess"), ca_file=str(tls.ca_file))
    said = await failure(wrong.create("a", b""))
    assert "the egress proxy is down or refuses" in said and "guess" not in said


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_only_the_config_sends_it_through_an_egress_proxy(s3, settings, start, monkeypatch, host):
    egress = await start(EgressProxy())
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, egress.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    settings |= {"endpoint": f"http://{host}:{s3.port}"}
    assert await opened(settings).create("a", b"")
    assert await opened(settings, proxy="env", no_proxy=host).create("b", b"")
    assert not egress.asked
    assert await opened(settings, proxy="env").create("c", b"")
    assert egress.ports() == {s3.port}
