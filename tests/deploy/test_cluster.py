"""A real API server takes both shapes, and admits their Pods at the restricted Pod Security level."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.charts import EVERYTHING, ON_SQLITE, OWN_REDIS
from tests.deploy.cluster import running_cluster
from tests.deploy.tools import Failed

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    return cluster.namespace()


@pytest.fixture
def helm(cluster, charts, namespace):
    def helm(verb, shape, values=None, *flags, release="a2a-proxy"):
        where = "--kubeconfig", cluster.kubeconfig, "--namespace", namespace
        return charts.helm(verb, release, *charts.arguments(shape, values), *where, *flags)

    return helm


def containers(pods):
    return Counter(
        " ".join(c["name"] for c in p["spec"].get("initContainers", []) + p["spec"]["containers"])
        for p in pods
    )


@pytest.mark.parametrize(
    ("shape", "values", "expected"),
    [
        pytest.param("ingress", {}, {"a2a-proxy": 3, "redis": 1}, id="ingress"),
        pytest.param("ingress", ON_SQLITE, {"a2a-proxy": 1}, id="ingress on sqlite"),
        pytest.param("ingress", EVERYTHING, {"a2a-proxy": 1, "redis": 1}, id="ingress with every option"),
        pytest.param("sidecar", {}, {"a2a-proxy agent": 1}, id="sidecar"),
        pytest.param(
            "sidecar", {"replicas": 2, "proxy": OWN_REDIS}, {"a2a-proxy agent": 2}, id="sidecar on redis"
        ),
    ],
)
@pytest.mark.parametrize("release", ["a2a-proxy", "x" * 53], ids=["usual name", "longest name"])
def test_it_installs_and_its_pods_are_admitted(cluster, namespace, helm, shape, values, expected, release):
    helm("install", shape, values, release=release)
    cluster.until(lambda: containers(cluster.items(namespace, "pods")) == expected)
    pods = cluster.items(namespace, "pods")
    for service in cluster.items(namespace, "services"):
        chosen = [p for p in pods if service["spec"]["selector"].items() <= p["metadata"]["labels"].items()]
        (kind,) = containers(chosen)
        spec = chosen[0]["spec"]
        open_ports = (spec.get("initContainers") or spec["containers"])[0]["ports"]
        for port in service["spec"]["ports"]:
            assert any(port["targetPort"] in each.values() for each in open_ports), (kind, port)


def test_the_level_is_enforced(cluster, namespace, helm):
    helm("install", "ingress", ON_SQLITE | {"pod": {"spec": {"securityContext": {"runAsUser": 0}}}})
    cluster.until(
        lambda: "violates PodSecurity" in str(cluster.items(namespace, "replicasets", "/apis/apps/v1"))
    )
    assert cluster.items(namespace, "pods") == []


def test_an_unknown_field_is_refused(helm):
    with pytest.raises(Failed, match="nodeSelecter"):
        helm("install", "ingress", {"pod": {"spec": {"nodeSelecter": {"disk": "fast"}}}})


def test_a_release_moves_between_stores_and_keeps_its_data(cluster, namespace, helm):
    helm("install", "ingress", ON_SQLITE)
    for values, strategy in (({}, "RollingUpdate"), (EVERYTHING, "RollingUpdate"), (ON_SQLITE, "Recreate")):
        helm("upgrade", "ingress", values | {"proxy": {}}, "--no-hooks")
        (deployment,) = cluster.items(namespace, "deployments", "/apis/apps/v1")
        assert deployment["spec"]["strategy"]["type"] == strategy
        assert "a2a-proxy" in [
            c["metadata"]["name"] for c in cluster.items(namespace, "persistentvolumeclaims")
        ]


@pytest.mark.parametrize(("phase", "level"), [("Succeeded", "debug"), ("Failed", None)])
def test_an_upgrade_applies_only_if_its_check_passes(cluster, namespace, helm, phase, level):
    helm("install", "ingress", ON_SQLITE)
    with ThreadPoolExecutor() as pool:
        changed = ON_SQLITE | {"proxy": {"config": {"log": {"level": "debug"}}}}
        upgrade = pool.submit(helm, "upgrade", "ingress", changed, "--timeout", "2m")
        (pod,) = cluster.until(
            lambda: [p for p in cluster.items(namespace, "pods") if "check" in p["metadata"]["name"]]
        )
        cluster.api.patch(  # as the kubelet would
            f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}/status",
            json={"status": {"phase": phase}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        assert (upgrade.exception() is None) == bool(level)
    config = cluster.api.get(f"/api/v1/namespaces/{namespace}/configmaps/a2a-proxy").json()["data"]
    assert ("debug" in config["a2a-proxy.yaml"]) == bool(level)
