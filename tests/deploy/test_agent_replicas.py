"""`agentReplicas` puts a headless Service beside an agent's own, and gives the proxy its name."""

import re

import pytest
import yaml

from tests.deploy.cluster import running_cluster
from tests.deploy.tools import Failed

pytestmark = pytest.mark.timeout(400)

PODS = {"selector": {"app": "hotels"}}


def values(pods, name="hotels", **agent):
    return {"agentReplicas": {name: pods}, "proxy": {"config": {"agents": {name: agent}}}}


@pytest.mark.parametrize(
    ("url", "pods", "expected", "namespace"),
    [
        ("http://hotels:9000", PODS, "dns+http://a2a-proxy-pods-hotels:9000", "default"),
        (
            "http://hotels/a2a/",
            PODS | {"port": 8000},
            "dns+http://a2a-proxy-pods-hotels:8000/a2a/",
            "default",
        ),
        ("https://hotels.travel.svc", PODS, "dns+https://a2a-proxy-pods-hotels.travel.svc:443", "travel"),
    ],
)
def test_the_url_names_a_headless_service_at_the_pods_own_port(charts, url, pods, expected, namespace):
    objects = charts.render("ingress", values(pods, url=url))

    agents, service = objects.config["agents"], objects["Service/a2a-proxy-pods-hotels"]
    assert (agents["hotels"]["url"], agents["flights"]["url"]) == (expected, "http://flights:9000")
    assert (service["spec"]["clusterIP"], service["spec"]["selector"]) == ("None", PODS["selector"])
    assert service["metadata"]["namespace"] == namespace


def test_a_card_url_at_the_service_moves_with_it(charts):
    agent = {"url": "http://hotels", "card_url": "http://hotels/card?a=1"}
    config = charts.render("ingress", values(PODS | {"port": 8000}, **agent)).config
    assert config["agents"]["hotels"]["card_url"] == "http://a2a-proxy-pods-hotels:8000/card?a=1"


def test_any_agents_name_gives_a_valid_service_name(charts):
    agent = {"url": "http://hotels", "key_file": "hotels.key"}
    objects = charts.render("ingress", values(PODS, "Big_Hotels.v2", **agent), release="x" * 53)
    [name] = [key.partition("/")[2] for key in objects if "-pods-" in key]
    assert re.fullmatch(r"[a-z][a-z0-9-]{0,61}[a-z0-9]", name)


def test_false_changes_nothing(charts):
    assert charts.render("ingress", {"agentReplicas": {"hotels": False}}) == charts.render("ingress")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (values(True), "helm template finds none"),
        ({"agentReplicas": {"hotel": True}}, "needs proxy.config.agents.hotel.url to name one Service"),
        (values(PODS, url="https://hotels.example.com"), "to name one Service"),
        (values(PODS, url=["http://a", "http://b"]), "to name one Service"),
        (values({"selectors": {}}), "selectors"),
    ],
)
def test_bad_values_are_refused(charts, given, message):
    with pytest.raises(Failed, match=message):
        charts.render("ingress", given)


def test_true_reads_the_selector_and_the_target_port_from_the_cluster(charts, tmp_path):
    with running_cluster(tmp_path) as cluster:
        namespace = cluster.namespace()
        for name, target in {"hotels": 8000, "flights": "web"}.items():
            ports = [{"name": "other", "port": 1}, {"name": "a2a", "port": 9000, "targetPort": target}]
            service = {"metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": ports}}
            cluster.create(f"/api/v1/namespaces/{namespace}/services", service)
        both = charts.arguments("ingress", {"agentReplicas": {"hotels": True, "flights": True}})
        install = "install", "a2a-proxy", *both, "--kubeconfig", cluster.kubeconfig, "--namespace", namespace
        with pytest.raises(Failed, match="no pod's port behind the port 9000 of the Service flights"):
            charts.helm(*install)
        endpoints = {
            "metadata": {"name": "flights-1", "labels": {"kubernetes.io/service-name": "flights"}},
            "addressType": "IPv4",
            "endpoints": [],
            "ports": [{"name": "a2a", "port": 8001}, {"name": "other", "port": 1}],
        }
        cluster.create(f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices", endpoints)

        charts.helm(*install)

        services = {each["metadata"]["name"]: each["spec"] for each in cluster.items(namespace, "services")}
        [config] = filter(
            None, (each["data"].get("a2a-proxy.yaml") for each in cluster.items(namespace, "configmaps"))
        )
        for name, port in {"hotels": 8000, "flights": 8001}.items():
            headless = services[f"a2a-proxy-pods-{name}"]
            assert (headless["clusterIP"], headless["selector"]) == ("None", {"app": name})
            assert yaml.safe_load(config)["agents"][name]["url"] == f"dns+http://a2a-proxy-pods-{name}:{port}"
