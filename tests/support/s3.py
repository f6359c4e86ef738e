"""A real S3-compatible server on loopback: SeaweedFS, which `make test-archive` installs.

    with S3Server(tmp_path) as server:
        config = {"archive": server.settings("some/prefix")}

Its settings name an endpoint and an access key, so that no client looks for either anywhere else.
"""

import json
import signal
import subprocess
import time
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from a2a_proxy.archive.connect import open_bucket
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.network import Network
from tests.support.ports import free_port

WEED = Path(__file__).parents[2] / ".s3/bin/weed"
HOST = "127.0.0.1"
BUCKET = "receipts"
KEY_ID, SECRET = "WRITER0123456789", "secret-of-the-writer"
READER_KEY_ID, READER_SECRET = "READER0123456789", "secret-of-the-reader"


def opened(settings, **network):
    """Returns the product's bucket for an `archive` section, and the keys of a `network` section."""
    return open_bucket(ArchiveSettings.model_validate(settings), Network.model_validate(network))


def _identity(name, key_id, secret, *actions):
    return {"name": name, "credentials": [{"accessKey": key_id, "secretKey": secret}], "actions": actions}


IDENTITIES = [
    _identity("writer", KEY_ID, SECRET, "Read", "List", "Write"),
    _identity("reader", READER_KEY_ID, READER_SECRET, "Read", "List"),
]


class S3Server:
    """`client` is a plain client of its one bucket, for a test to look at objects and to change them."""

    def __init__(self, folder):
        self.process = None
        self._ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.port = self._ports["s3.port"]
        self.endpoint = f"http://{HOST}:{self.port}"
        self.folder = folder / f"s3-{self.port}"
        self.folder.mkdir(parents=True)
        (self.folder / "identities.json").write_text(json.dumps({"identities": IDENTITIES}))
        (self.folder / "key-id").write_text(KEY_ID)
        (self.folder / "secret").write_text(SECRET)
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self.client = S3Store(
            BUCKET,
            aws_endpoint_url_s3=self.endpoint,
            access_key_id=KEY_ID,
            secret_access_key=SECRET,
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def settings(self, prefix):
        """Returns an `archive` section."""
        return {
            "url": f"s3://{BUCKET}/{prefix}",
            "endpoint": self.endpoint,
            "access_key_id_file": str(self.folder / "key-id"),
            "secret_access_key_file": str(self.folder / "secret"),
        }

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """After a stop, it comes back on the same port with its data."""
        options = self._ports | {
            "dir": ".",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.electionTimeout": "500ms",
            "master.heartbeatInterval": "50ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": 0,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "identities.json",
            "s3.iam": "false",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [WEED, "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                env={"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 90
        while not self._is_up():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'log').read_text()[-3000:]}")
            time.sleep(0.1)
        return self

    def _is_up(self):
        """A new SeaweedFS takes one write at once, and then none for about 20 seconds."""
        try:
            httpx.post(f"http://{HOST}:{self._ports['filer.port']}/buckets/{BUCKET}/", trust_env=False)
            for _ in range(2):
                self.client.put("ready", b"yes")
        except (httpx.TransportError, BaseError, FileNotFoundError):
            return False
        return True

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for part in ("master", "volume", "filer", "s3"):  # No option moves these.
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock").unlink(
                missing_ok=True
            )

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
