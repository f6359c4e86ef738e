"""The manual's recipes for an archive."""

import re
import signal

import pytest
import yaml

from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.config.models import Limits
from a2a_proxy.server.archiving import LAST_SECONDS
from tests.archive.sample import archived
from tests.deploy.charts import ON_SQLITE, SECRET
from tests.deploy.machine import Pod
from tests.deploy.test_pods import planner, start_proxy, values
from tests.deploy.tools import ROOT
from tests.support import names
from tests.support.proxy import merged

SECTION = (ROOT / "docs/kubernetes.md").read_text().split("## An archive")[1].split("\n## ")[0]
BUCKET, ROLE, OWN_TOKEN, FOLDER = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", SECTION))
SHAPES = ("ingress", "sidecar")


@pytest.mark.parametrize("shape", SHAPES)
def test_the_proxy_accepts_a_bucket_with_keys_from_a_secret(charts, machine, shape):
    secret = SECRET | {"archive.key": names.seed("archive").hex(), "s3.id": "ID\n", "s3.secret": "SECRET\n"}
    pod = Pod(machine, shape, charts.render(shape, BUCKET), secret)
    pod.run("a2a-proxy", ["a2a-proxy", "check", "-c", "/etc/a2a-proxy/a2a-proxy.yaml"])


def test_only_the_proxys_pods_get_the_role_and_a_new_role_replaces_them(charts):
    objects = charts.render("ingress", ROLE)
    annotations = ROLE["serviceAccount"]["annotations"]
    assert objects["ServiceAccount/a2a-proxy"]["metadata"]["annotations"] == annotations
    accounts = [
        objects.pod(kind)["spec"].get("serviceAccountName") for kind in ("Deployment", "StatefulSet", "Job")
    ]
    assert accounts == ["a2a-proxy", None, None]
    other = merged(ROLE, {"serviceAccount": {"annotations": dict.fromkeys(annotations, "other")}})
    assert charts.render("ingress", other).pod()["metadata"] != objects.pod()["metadata"]


def test_a_sidecars_agent_gets_neither_the_token_nor_the_folder(charts):
    token, folder = (charts.render("sidecar", recipe).pod()["spec"] for recipe in (OWN_TOKEN, FOLDER))
    source = {"serviceAccountToken": {"path": "aws.token", "audience": "sts.amazonaws.com"}}
    assert source in token["volumes"][0]["projected"]["sources"]
    assert {"name": "a2a-proxy-archive", "persistentVolumeClaim": {"claimName": "a2a-archive"}} in folder[
        "volumes"
    ]
    assert not any({"env", "volumeMounts"} & spec["containers"][0].keys() for spec in (token, folder))


async def test_a_pod_that_is_stopped_leaves_its_receipts_on_the_claim(charts, machine):
    machine.start(["python", "-m", "a2a_proxy.demo.agent", "127.0.0.1:9000"], {}, "hotels", {})
    await machine.listening("hotels", 9000)
    slowly = {"proxy": {"config": {"limits": {"unready": 0}, "archive": {"interval": "1h"}}}}
    objects = charts.render("ingress", values(ON_SQLITE, FOLDER, slowly))
    pod = await start_proxy(machine, "ingress", objects)
    task = (await planner(machine).send()).task

    pod.process.send_signal(signal.SIGTERM)

    assert pod.process.wait(60) == 0
    assert [each["task"] for each in await archived(pod.paths["/var/lib/a2a-archive"])] == [task]
    assert objects.pod()["spec"]["terminationGracePeriodSeconds"] == Limits().drain + LAST_SECONDS + 5
    assert not any("persistentVolumeClaim" in each for each in objects.pod("Job")["spec"]["volumes"])


@pytest.mark.parametrize(
    ("change", "restarts"),
    [
        ({"url": "s3://audit/other"}, True),
        ({"endpoint": "http://other:8333"}, True),
        ({"region": "eu-west-1"}, True),
        ({"access_key_id_file": "s3.secret"}, True),
        ({"retention": "1d", "buffer": "1MiB", "interval": "1s"}, False),
    ],
)
def test_pods_are_replaced_only_when_the_archive_moves(charts, change, restarts):
    changed = merged(BUCKET, {"proxy": {"config": {"archive": change}}})
    assert (charts.render("ingress", BUCKET).pod() != charts.render("ingress", changed).pod()) == restarts


def test_the_memory_limit_has_room_for_the_bodies(charts):
    assert charts.render("ingress").pod()["spec"]["containers"][0]["resources"]["limits"] == {"memory": "1Gi"}
    assert Limits().buffered + ArchiveSettings(url="s3://audit").buffer + (300 << 20) <= 1 << 30
