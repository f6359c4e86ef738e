"""The alert rules and the dashboard, against promtool and a live proxy's metrics."""

import json
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT
from a2a_proxy.wire.refusal import Reason
from tests.deploy.charts import EVERYTHING
from tests.deploy.tools import ROOT, run
from tests.support.caller import UNSIGNED, Caller

FOLDER = ROOT / "helm/ingress/monitoring"
ALERTS = yaml.safe_load((FOLDER / "alerts.yaml").read_text())
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
RULES = {rule["alert"]: rule["expr"] for group in ALERTS["groups"] for rule in group["rules"]}
PANELS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
QUERIES = [
    *RULES.values(),
    *(each["expr"] for each in PANELS),
    *(v["query"] for v in DASHBOARD["templating"]["list"]),
]
TARGET = {"namespace": "agents", "job": "proxy", "instance": "pod"}


@pytest.fixture
async def metrics(run_proxy, agent):
    """After an answer, a refusal, and a call that audit mode let through."""
    agents = {"hotels": {"url": [agent.url]}, "flights": {"url": agent.url, "mode": "audit"}}
    proxy = await run_proxy({"agents": agents}, registry=[])
    for name in agents:
        await Caller("planner", proxy.url(name), sign=UNSIGNED).send()
    return (await proxy.admin("/metrics")).body.decode()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def series(name, values, **labels):
    pairs = ",".join(f'{key}="{value}"' for key, value in (TARGET | labels).items())
    return {"series": f"{name}{{{pairs}}}", "values": values}


def evaluate(folder, inputs, expected):
    """`expected` has a number for each query, after 20 minutes of samples a minute apart."""
    cases = [
        {"expr": query, "eval_time": "20m", "exp_samples": [{"labels": "{}", "value": value}]}
        for query, value in expected.items()
    ]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": cases}
    (folder / "test.json").write_text(
        json.dumps({"rule_files": [str(FOLDER / "alerts.yaml")], "tests": [test]})
    )
    assert "SUCCESS" in run("promtool", "test", "rules", folder / "test.json")


def test_promtool_accepts_the_rules():
    assert f"{len(RULES)} rules found" in run("promtool", "check", "rules", FOLDER / "alerts.yaml")


async def test_promtool_accepts_the_metrics(metrics):
    assert run("promtool", "check", "metrics", input=metrics) == ""


async def test_every_metric_and_label_that_is_named_exists(metrics):
    labels = {sample.name: {*sample.labels, *TARGET} for sample in samples(metrics)}
    for query in QUERIES[: len(RULES) + len(PANELS)]:
        named = set(re.findall(r"a2a_proxy_\w+", query))
        assert named and named <= labels.keys(), query
        used = re.findall(r"(\w+)(?:=|=~|!~)\"", query) + re.findall(
            r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))
        )
        assert set(used) <= set.union(*(labels[name] for name in named)), query
    for name, label in re.findall(r"label_values\((\w+).*, (\w+)\)", "\n".join(QUERIES)):
        assert label in labels[name]


async def test_every_panel_shows_data(metrics, tmp_path):
    inputs = [series(each.name, f"0+{each.value or 1:f}x20", **each.labels) for each in samples(metrics)]
    filled = (re.sub(r"\$\w+", ".*", each["expr"].replace("$__rate_interval", "5m")) for each in PANELS)
    evaluate(tmp_path, inputs, {f"count({query}) > bool 0": 1 for query in filled})


def test_outcomes_are_real_and_failures_are_the_refusals_with_a_5xx_status():
    def outcomes(text):
        return {name for names in re.findall(r'outcome[=!~]+"(.*?)"', text) for name in names.split("|")}

    assert outcomes(" ".join(QUERIES)) <= {*Reason, ANSWERED, CALLER_LEFT}
    assert outcomes(RULES["A2AProxyCallsFailing"]) == {reason for reason in Reason if reason.status >= 500}


def calls(outcome, values):
    return series("a2a_proxy_calls_total", values, side="inbound", agent="hotels", outcome=outcome)


HEALTHY = [
    *(series(f"a2a_proxy_{name}", "1x20") for name in ("build_info", "store_up", "config_ok")),
    series("a2a_proxy_registry_up", "1x18 0x1", kind="http"),
    series("up", "1x20"),
    series("up", "0x20", job="something else"),
    series("a2a_proxy_process_cpu_seconds_total", "0+30x20"),
    series("a2a_proxy_log_lines_dropped", "7x20"),
    series("a2a_proxy_prune_failures_total", "0x14 3x5"),
    series("a2a_proxy_archive_failing", "0x16 1x3"),
    series("a2a_proxy_archive_lag_seconds", "5x16 65+60x3"),
    series("a2a_proxy_archive_receipts_lost_total", "7x20"),
    series("a2a_proxy_archive_bodies_dropped_total", "7x9 0x10"),
    calls("ANSWERED", "0+6000x20"),
    calls("SIGNATURE_REQUIRED", "0+6000x20"),
    calls("AGENT_TIMEOUT", "0+60x20"),
    calls("INTERNAL_ERROR", "1x20"),
]
BEHIND = series("a2a_proxy_archive_lag_seconds", "0+60x20")
DOWN = [series("up", "1x9 0x10"), series("a2a_proxy_build_info", "1x9 stale")]
TROUBLE = [
    ([], []),
    (DOWN, ["Down", "Gone"]),
    ([*DOWN, series("a2a_proxy_build_info", "1x20", instance="other")], ["Down"]),
    ([series("a2a_proxy_store_up", "1x9 0x10")], ["StoreDown"]),
    ([series("a2a_proxy_registry_up", "1x9 0x10", kind="http")], ["RegistryDown"]),
    ([series("a2a_proxy_prune_failures_total", "0+30x20")], ["PruningFails"]),
    ([series("a2a_proxy_agent_replicas", "0x9 1x10", agent="hotels", state="down")], ["AgentReplicaDown"]),
    ([series("a2a_proxy_archive_failing", "0 1x19"), BEHIND], ["ArchiveFails"]),
    ([series("a2a_proxy_archive_failing", "0x20"), BEHIND], ["ArchiveBehind"]),
    ([series("a2a_proxy_archive_receipts_lost_total", "0x4 1x15")], ["ReceiptsLost"]),
    ([series("a2a_proxy_archive_bodies_dropped_total", "0x4 1x15")], ["BodiesDropped"]),
    ([series("a2a_proxy_config_ok", "1x9 0x10")], ["ConfigRejected"]),
    ([calls("AGENT_UNREACHABLE", "0+1000x20")], ["CallsFailing"]),
    ([calls("OVERLOADED", "0+1x20")], ["Overloaded"]),
    ([series("a2a_proxy_process_cpu_seconds_total", "0+58x20")], ["Busy"]),
    ([calls("REPLAYED", "0+100x20")], ["BadSignatures"]),
    ([calls("INTERNAL_ERROR", "1x14 2x5")], ["Fault"]),
    ([calls("INTERNAL_ERROR", "_x15 1x5")], ["Fault"]),
    ([series("a2a_proxy_log_lines_dropped", "0x14 9x5")], ["LogsDropped"]),
]


@pytest.mark.parametrize(
    ("changes", "alerts"), TROUBLE, ids=["+".join(case[1]) or "none" for case in TROUBLE]
)
def test_each_trouble_fires_its_alerts_alone(tmp_path, changes, alerts):
    inputs = list({each["series"]: each for each in HEALTHY + changes}.values())
    firing = 'count(ALERTS{{alertname="{}", alertstate="firing"}}) or vector(0)'
    evaluate(
        tmp_path,
        inputs,
        {firing.format(name): int(name.removeprefix("A2AProxy") in alerts) for name in RULES},
    )


def test_every_alert_is_tried():
    assert {f"A2AProxy{name}" for _, names in TROUBLE for name in names} == RULES.keys()


def test_the_chart_carries_both_files_and_scrapes_the_admin_port(charts):
    objects = charts.render("ingress", EVERYTHING)
    assert objects["PrometheusRule/a2a-proxy-monitoring"]["spec"] == ALERTS
    assert json.loads(objects["ConfigMap/a2a-proxy-monitoring"]["data"]["a2a-proxy.json"]) == DASHBOARD
    monitor = objects["ServiceMonitor/a2a-proxy-monitoring"]["spec"]
    (service,) = (
        s for s in objects.of("Service") if s["metadata"]["labels"] == monitor["selector"]["matchLabels"]
    )
    assert service["spec"]["ports"] == [{"name": "admin", "port": 9443, "targetPort": "admin"}]
    assert monitor["endpoints"] == [{"port": "admin", "scheme": "https", "interval": "15s"}]
