"""What the charts make of values, and which values they refuse."""

import re
import runpy
import shutil

import pytest
import yaml

from a2a_proxy.config import parse
from a2a_proxy.config.models import Limits
from tests.deploy.charts import CALLING, EVERYTHING, ON_SQLITE, OWN_REDIS
from tests.deploy.tools import ROOT, Failed
from tests.support.proxy import merged

SHAPES = ("ingress", "sidecar")


def setting(key, value):
    """Values with one dotted key."""
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def hotels(**keys):
    return setting("proxy.config.agents.hotels", keys)


def store(url):
    return ON_SQLITE | setting("proxy.config.store", url)


REFUSED_BY_BOTH = [
    (setting("proxy.image", ""), "no image is published"),
    (setting("proxy.imgae", "x"), "imgae"),
    (setting("proxy.config.agents.cars", {"url": "http://cars"}), "agents.cars.key_file is needed"),
    (hotels(key_file="other.key"), "hotels.key_file names a file that is not in proxy.secrets"),
    ({"proxy": {"files": {"k": "0" * 64}, **hotels(key_file="k")["proxy"]}}, "not in proxy.secrets"),
    (hotels(targets={"token_file": "absent"}), "targets.token_file names a file"),
    (setting("proxy.config.registry.file", "absent.yaml"), "neither proxy.files nor proxy.secrets"),
    (setting("proxy.files", {"hotels.key": "x"}), "in both"),
    (setting("proxy.files", {"a2a-proxy.yaml": "x"}), "a2a-proxy.yaml"),
    (setting("proxy.secrets", {"../up": "a/b"}), r"\.\./up"),
    (setting("proxy.secrets", {"cars.key": "no-key-named"}), "cars.key"),
    (hotels(callers={"allow": ["${WHO}"]}), r"allow.0 names \${WHO}, which is not in proxy.env"),
    (setting("proxy.config.inbound.public_url", ""), "public_url"),
    (setting("proxy.config.inbound.listen", "anywhere"), "must end in a port number"),
    (setting("proxy.config.admin.listen", "127.0.0.1:9090"), "the probes use it"),
    (setting("proxy.config.limits.drain", 30), "limits.drain must be a duration"),
    (setting("proxy.config.agnets", {}), "agnets"),
    (hotels(callers={"alow": None}), "(?s)agents.hotels.callers.*alow"),
    (hotels(skills={"book": {"delegation": {"scoep": "pay"}}}), "scoep"),
    (hotels(callers={"jwt": {"isuer": "x"}}), "isuer"),
    (hotels(callers={"jwt": [{"issuer": "x"}, {"audiense": "y"}]}), "audiense"),
    *(
        (setting("proxy.config.network.proxy", url), "network.proxy would put a password")
        for url in ("http://me:hunter2@egress:3128", "me@corp:hunter/2@egress:3128")
    ),
    (setting("proxy.serviceAccountTokens", {"hotels.key": ""}), "comes from proxy.serviceAccountTokens"),
    (setting("proxy.config.archive.url", "file://archive"), "archive.url would be in a read-only folder"),
    (setting("proxy.config.archive.url", "FILE:///mnt/archive"), "archive.url is on no volume"),
    (setting("proxy.config.archive.region", "eu-west-1"), "url"),
    (setting("proxy.archiveClaim", "archive"), "archiveClaim needs a file:/// URL"),
    (setting("proxy.config.archive", {"url": "s3://audit", "access_key_id_file": "x"}), "id_file names a"),
]
REFUSED = [
    *((shape, *case) for shape in SHAPES for case in REFUSED_BY_BOTH),
    ("sidecar", {"replicas": 2}, "2 replicas cannot share SQLite"),
    ("ingress", ON_SQLITE | {"replicas": 2}, "2 replicas cannot share SQLite"),
    ("ingress", ON_SQLITE | {"autoscaling": {"enabled": True}}, "10 replicas cannot share SQLite"),
    ("ingress", store("SQLite:////mnt/a.db") | {"replicas": 2}, "cannot share SQLite"),
    (
        "sidecar",
        {
            "replicas": 2,
            "proxy": OWN_REDIS | {"env": [{"name": "REDIS_URL", "value": "sqlite:////mnt/a.db"}]},
        },
        "cannot share SQLite",
    ),
    ("ingress", store("sqlite:///a.db"), "read-only folder"),
    ("ingress", store("redis://user:hunter2@redis"), "password in a ConfigMap"),
    ("ingress", store("redis+sentinel://a,b/main?sentinel_password=hunter2"), "password in a ConfigMap"),
    ("ingress", setting("proxy.config.store", "redis://redis"), "either redis.enabled or"),
    ("ingress", setting("redis.passwordSecret", ""), "redis.passwordSecret is needed"),
    ("ingress", setting("redis.maxMemory", "2Gi"), "maxMemory"),
    ("ingress", hotels(targets={}), "other pods reach the outbound listener"),
    ("ingress", setting("proxy.config.inbound.public_url", "https://example.com/a2a"), "no path"),
    ("ingress", setting("proxy.config.inbound.public_url", "https://192.0.2.1"), "a host name"),
    ("ingress", setting("httpRoute.enabled", True), "must name a Gateway"),
    ("ingress", setting("httpRoute.timeouts", "1h"), "timeouts"),
    ("ingress", setting("httpRoute.timeouts", {"requests": "1h"}), "requests"),
    ("ingress", setting("networkPolicy.enabled", False), "guards nothing"),
    ("ingress", setting("networkPolicy.from.inbound", [{"podSelecter": {}}]), "podSelecter"),
    ("ingress", {"autoscaling": {"enabled": True, "maxReplicas": 2}}, "replicas is the minimum"),
    ("ingress", setting("pod.spec.containers", []), "containers"),
    ("ingress", setting("proxy.config.archive.url", "file:///var/lib/a2a-proxy/a"), "is on no volume"),
    ("ingress", setting("serviceAccount.annotations", {"a": "b"}), "needs serviceAccount.create"),
    (
        "ingress",
        setting("serviceAccount.create", True) | setting("pod.spec.serviceAccountName", "a"),
        "either",
    ),
    ("ingress", {"replicaCount": 2}, "replicaCount"),
]


@pytest.mark.parametrize(("shape", "values", "message"), REFUSED, ids=[f"{c[0]}: {c[2]}" for c in REFUSED])
def test_bad_values_fail_at_template_time(charts, shape, values, message):
    with pytest.raises(Failed, match=message) as failure:
        charts.render(shape, values)
    assert not re.search("hunter2|nil pointer", str(failure.value))


@pytest.mark.parametrize(
    "values",
    [
        hotels(key_file="/mnt/vault/hotels.key"),
        hotels(key_file="./hotels.key"),
        hotels(callers={"deny": ["$${LITERAL}"]}),
        hotels(callers={"api_key": {"keys": {"file": "sha256:" + "0" * 64}}}),
        store("redis+cluster://a:6379,b:6379") | {"replicas": 2},
        hotels(callers={"jwt": [{"issuer": "x", "claims": {"log_file": "a"}}]}),
        setting("proxy.config.network.proxy", "http://me@egress:3128"),
        {"replicas": 0},
        {"serviceAccount": None},
        ON_SQLITE | setting("proxy.config.archive.url", "file:///var/lib/a2a-proxy/archive"),
        merged(
            EVERYTHING, {"proxy": {"archiveClaim": "", "config": {"archive": {"url": "file:///mnt/extra/a"}}}}
        ),
    ],
)
def test_unusual_values_pass(charts, values):
    assert charts.render("ingress", values).of("Deployment")


@pytest.mark.parametrize(("shape", "values"), [("ingress", EVERYTHING), ("sidecar", {})])
def test_helm_lint_passes(charts, shape, values):
    assert "0 chart(s) failed" in charts.helm("lint", "--strict", *charts.arguments(shape, values))


def test_the_config_is_passed_on_as_written(charts):
    """A bare `allow:` admits nobody, and would admit everybody if it were dropped."""
    callers = {"allow": None, "deny": [], "isolate_tasks": False, "min_trust": 0}
    values = hotels(callers=callers, skills={"search": {}})
    values["proxy"]["config"]["retention"] = {"max_receipts": 20_000_000}
    for shape in SHAPES:
        config = charts.render(shape, values).config
        assert callers.items() <= config["agents"]["hotels"]["callers"].items()
        assert config["agents"]["hotels"]["skills"] == {"search": {}}
        assert repr(config["retention"]["max_receipts"]) == "20000000"


def test_a_key_with_no_value_survives_in_a_values_file_and_in_the_charts_own(charts):
    bare = {"callers": {"allow": None}, "users": {"allow": None}, "targets": {"allow": None}}
    bare["skills"] = {"search": None}
    chart = shutil.copytree(charts.folder / "sidecar", charts.folder / "bare", symlinks=True)
    own = yaml.safe_load((chart / "values.yaml").read_text())
    own["proxy"]["config"]["agents"]["hotels"] |= bare
    own["proxy"]["config"]["inbound"]["trusted_proxies"] = None
    (chart / "values.yaml").write_text(yaml.safe_dump(own))
    listed = hotels(callers={"allow": ["did:web:a.example"]})

    for objects in charts.render("bare", release="hotels"), charts.render("sidecar", own):
        agent = objects.config["agents"]["hotels"]
        assert all(keys.items() <= agent[section].items() for section, keys in bare.items())
        assert objects.config["inbound"]["trusted_proxies"] is None
    overridden = charts.render("bare", listed, release="hotels").config["agents"]["hotels"]
    assert (overridden["callers"], overridden["users"]) == ({"allow": ["did:web:a.example"]}, {"allow": None})


def test_the_chart_knows_the_keys_of_the_config():
    script = runpy.run_path(str(ROOT / "helm/update_schema.py"))
    assert script["FILE"].read_text() == script["current"](), "run .venv/bin/python helm/update_schema.py"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"request": "0s"}),
        *(({"timeouts": empty}, None) for empty in ({}, None, "", [""], {"request": None}, {"request": ""})),
        ({"timeouts": {"request": None, "backendRequest": "1h"}}, {"backendRequest": "1h"}),
    ],
)
def test_a_routes_timeouts_can_be_set_or_left_out(charts, given, expected):
    objects = charts.render("ingress", {"httpRoute": EVERYTHING["httpRoute"] | given})
    (rule,) = objects["HTTPRoute/a2a-proxy"]["spec"]["rules"]
    assert (rule.get("timeouts"), "timeouts" in rule) == (expected, bool(expected))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_files_of_issuers_and_client_certificates_are_mounted_and_egress_stays_open(charts, shape):
    issuers = [
        {"issuer": "https://kubernetes.example", "jwks_token_file": "api.token"},
        {"issuer": "https://login.example", "jwks_file": "jwks.json"},
    ]
    values = hotels(callers={"jwt": issuers})
    tls = {"cert_file": "/mnt/crt", "key_file": "/mnt/key", "client_ca_file": "clients.pem"}
    values["proxy"]["config"] |= {"inbound": {"tls": tls}, "network": {"ca_file": "kubernetes-ca.crt"}}
    values["proxy"]["files"] = {"jwks.json": '{"keys": []}', "clients.pem": "PEM"}
    values["proxy"]["serviceAccountTokens"] = {"api.token": ""}

    objects = charts.render(shape, values)

    assert objects.pod()["spec"]["volumes"][0]["projected"]["sources"][-2:] == [
        {"serviceAccountToken": {"path": "api.token", "audience": ""}},
        {
            "configMap": {
                "name": "kube-root-ca.crt",
                "items": [{"key": "ca.crt", "path": "kubernetes-ca.crt"}],
            }
        },
    ]
    assert {tuple(each["spec"]["policyTypes"]) for each in objects.of("NetworkPolicy")} == {("Ingress",)}


@pytest.mark.parametrize(
    ("change", "restarts"),
    [
        ({"store_prefix": "other"}, True),
        ({"traces": {"endpoint": "http://collector:4318"}}, True),
        ({"store": "redis://redis"}, True),
        ({"outbound": {"listen": "127.0.0.1:8082"}}, True),
        ({"outbound": {"grpc_listen": "127.0.0.1:8443"}}, True),
        ({"inbound": {"tls": {"cert_file": "/mnt/crt", "key_file": "/mnt/key"}}}, True),
        ({"inbound": {"public_url": "https://other.example.com"}, "log": {"level": "debug"}}, False),
        ({"agents": {"hotels": {"callers": {"min_trust": 1}}}}, False),
    ],
)
def test_pods_are_replaced_only_for_what_cannot_be_reloaded(charts, change, restarts):
    for shape, base in (("ingress", ON_SQLITE), ("sidecar", {})):
        before, after = (charts.render(shape, base | {"proxy": {"config": c}}).pod() for c in ({}, change))
        assert (before["metadata"] != after["metadata"], before != after) == (restarts, restarts)


@pytest.mark.parametrize(
    "limits", [{}, {"drain": "10m"}, {"unready": "1500ms", "drain": "0.5h"}, {"drain": 0}]
)
def test_the_grace_period_outlasts_the_drain(charts, limits):
    objects = charts.render("ingress", setting("proxy.config.limits", limits))
    given = {key: parse.duration(str(text)) for key, text in objects.config.get("limits", {}).items()}
    needed = sum(given.get(key, getattr(Limits(), key)) for key in ("unready", "drain"))
    assert needed + 5 <= objects.pod()["spec"]["terminationGracePeriodSeconds"] < needed + 6


def test_the_grace_period_follows_the_defaults_of_the_proxy(charts):
    chart = charts.folder / "no-limits"
    shutil.copytree(charts.folder / "sidecar", chart)
    (chart / "values.yaml").write_text(re.sub(r" *limits:.*\n", "", (chart / "values.yaml").read_text()))
    spec = charts.render("no-limits", release="hotels").pod()["spec"]
    agent = spec["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"] + 25
    assert spec["terminationGracePeriodSeconds"] == agent + Limits().unready + Limits().drain + 5


@pytest.mark.parametrize(
    ("memory", "receipts", "room"), [("1gb", 163_840, "629145KiB"), ("100mb", 16_000, "61440KiB")]
)
def test_receipts_are_capped_to_fit_the_bundled_redis(charts, memory, receipts, room):
    objects = charts.render("ingress", setting("redis.maxMemory", memory))
    assert objects.config["retention"] == {"max_receipts": receipts, "max_bytes": room}


@pytest.mark.parametrize(
    ("size", "capacity"), [("8Gi", 8 << 30), ("1.5Ti", 3 << 39), ("500M", 5e8), ("2e9", 2e9)]
)
def test_receipts_are_capped_to_fit_the_claim_of_sqlite(charts, size, capacity):
    for shape, base in (("ingress", ON_SQLITE), ("sidecar", {})):
        retention = charts.render(shape, base | setting("proxy.storage.size", size)).config["retention"]
        assert parse.size(retention["max_bytes"]) == pytest.approx(0.6 * capacity, abs=1024)


def test_a_cap_that_is_given_stands_and_a_store_of_unknown_size_gets_none(charts):
    given = charts.render("ingress", setting("proxy.config.retention.max_bytes", "5MiB"))
    assert given.config["retention"]["max_bytes"] == "5MiB"
    for values in ON_SQLITE | {"proxy": OWN_REDIS}, store("sqlite:////mnt/own/store.db"):
        assert "retention" not in charts.render("ingress", values).config


@pytest.mark.parametrize("shape", SHAPES)
def test_the_proxy_has_a_temporary_folder_on_disk_unless_the_values_mount_one(charts, shape):
    def at_tmp(values):
        spec = charts.render(shape, values).pod()["spec"]
        proxy = (spec.get("initContainers") or spec["containers"])[0]
        (name,) = (mount["name"] for mount in proxy["volumeMounts"] if mount["mountPath"] == "/tmp")
        return name, [volume["emptyDir"] for volume in spec["volumes"] if volume["name"] == "a2a-proxy-tmp"]

    assert at_tmp({}) == ("a2a-proxy-tmp", [{}])
    assert at_tmp(setting("proxy.volumeMounts", [{"name": "own", "mountPath": "/tmp"}])) == ("own", [])


def test_the_sidecar_is_native_and_keeps_its_keys_from_the_agent(charts):
    spec = charts.render("sidecar").pod()["spec"]
    (proxy,), (agent,) = spec["initContainers"], spec["containers"]
    assert proxy["restartPolicy"] == "Always" and proxy["securityContext"]["readOnlyRootFilesystem"]
    assert [port["name"] for port in proxy["ports"]] == ["admin", "inbound"]
    assert "volumeMounts" not in agent and "ports" not in agent


def test_routes_lead_every_host_to_the_inbound_service_alone(charts):
    objects = charts.render("ingress", EVERYTHING)
    ingress, route = (objects[f"{kind}/a2a-proxy"]["spec"] for kind in ("Ingress", "HTTPRoute"))
    hosts = ["agents.example.com", "flights.example.com"]
    assert (
        [rule["host"] for rule in ingress["rules"]]
        == ingress["tls"][0]["hosts"]
        == route["hostnames"]
        == hosts
    )
    (public,) = (each for each in objects.of("Service") if each["spec"].get("type") == "LoadBalancer")
    ports = {port["port"]: port["targetPort"] for port in public["spec"]["ports"]}
    assert ports == {443: "inbound", 8443: "inbound-grpc"}
    assert route["rules"][0]["backendRefs"] == [{"name": public["metadata"]["name"], "port": 443}]
    backend = ingress["rules"][0]["http"]["paths"][0]["backend"]["service"]
    assert backend == {"name": public["metadata"]["name"], "port": {"number": 443}}


def test_policies_open_each_listener_to_its_own_peers_and_the_rest_to_the_proxy(charts):
    objects = charts.render("ingress", {"proxy": CALLING})
    own, agents, redis = (
        objects[f"NetworkPolicy/a2a-proxy{end}"]["spec"] for end in ("", "-agents", "-redis")
    )
    assert {rule["ports"][0]["port"]: rule.get("from") for rule in own["ingress"]} == {
        8080: None,
        8081: [{"podSelector": {}}],
        9090: [{"namespaceSelector": {}}],
    }
    proxy = {"matchLabels": objects.pod()["metadata"]["labels"]}
    assert own["podSelector"] == objects["PodDisruptionBudget/a2a-proxy"]["spec"]["selector"] == proxy
    assert agents["ingress"] == redis["ingress"] == [{"from": [{"podSelector": proxy}]}]
    assert redis["podSelector"]["matchLabels"] == objects.pod("StatefulSet")["metadata"]["labels"]


def test_the_manuals_recipes_for_load_balancers_render(charts):
    section = (
        (ROOT / "docs/kubernetes.md").read_text().split("### Cloud load balancers")[1].split("\n### ")[0]
    )
    blocks = [block for block in re.findall(r"(?s)```yaml\n(.*?)```", section) if "apiVersion" not in block]
    gke, aws, azure = (charts.render("ingress", yaml.safe_load(block)) for block in blocks)
    assert "timeouts" not in gke["HTTPRoute/a2a-proxy"]["spec"]["rules"][0]
    assert parse.duration(gke.config["limits"]["idle"]) > 600
    for objects in aws, azure:
        assert "/readyz" in objects["Ingress/a2a-proxy"]["metadata"]["annotations"].values()


def test_the_manual_names_every_value():
    manual = (ROOT / "docs/kubernetes.md").read_text()
    values = yaml.safe_load((ROOT / "helm/ingress/values.yaml").read_text())
    values["proxy"] = yaml.safe_load((ROOT / "helm/ingress/charts/a2a-proxy/values.yaml").read_text())
    keys = [f"{top}.{key}" for top, keys in values.items() if isinstance(keys, dict) for key in keys]
    assert [key for key in keys if f"`{key}" not in manual] == []
