"""The two charts with their example values, and the objects that they make."""

import json
import os
import shutil
from uuid import uuid4

import yaml

from tests.deploy.tools import ROOT, run
from tests.support import names

SECRET = {
    "hotels.key": names.seed("hotels").hex(),
    "flights.key": names.seed("flights").hex(),
    "hotels.token": "hotels-0123456789abcdef",
    "admin.token": "admin-0123456789abcdef",
    "redis.password": "0123456789abcdef",
}
OWN_REDIS = {
    "config": {"store": "${REDIS_URL}"},
    "env": [{"name": "REDIS_URL", "valueFrom": {"secretKeyRef": {"name": "a2a-keys", "key": "redis.url"}}}],
}
ON_SQLITE = {"replicas": 1, "redis": {"enabled": False}}
CALLING = {
    "secrets": {"hotels.token": "a2a-keys/hotels.token"},
    "config": {
        "outbound": {"public_url": "http://a2a-proxy-outbound"},
        "agents": {"hotels": {"targets": {"token_file": "hotels.token"}}},
    },
}
TLS = {"cert_file": "tls.crt", "key_file": "tls.key"}
EVERYTHING = {
    "autoscaling": {"enabled": True},
    "serviceAccount": {"create": True, "annotations": {"example.com/role": "archive"}},
    "service": {"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}},
    "ingress": {"className": "traefik", "annotations": {"example.com/timeout": "3600"}},
    "httpRoute": {"enabled": True, "parentRefs": [{"name": "public", "namespace": "gateways"}]},
    "networkPolicy": {"from": {"inbound": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}},
    "monitoring": {
        **dict.fromkeys(("serviceMonitor", "alerts", "dashboard"), True),
        "labels": {"release": "prometheus"},
        "endpoint": {"interval": "15s"},
    },
    "pod": {
        "labels": {"team": "travel"},
        "annotations": {"example.com/owner": "travel"},
        "spec": {"imagePullSecrets": [{"name": "pull"}], "volumes": [{"name": "extra", "emptyDir": {}}]},
    },
    "proxy": {
        "secrets": {**CALLING["secrets"], "tls.crt": "a2a-keys/tls.crt", "tls.key": "a2a-keys/tls.key"},
        "serviceAccountTokens": {"kubernetes.token": "", "peer.token": "agents"},
        "volumeMounts": [{"name": "extra", "mountPath": "/mnt/extra"}],
        "storage": {"className": "fast"},
        "archiveClaim": "archive",
        "config": {
            "archive": {"url": "file:///var/lib/a2a-archive"},
            "inbound": {"grpc_listen": "0.0.0.0:8443", "grpc_public_address": "example.com:443", "tls": TLS},
            "outbound": CALLING["config"]["outbound"],
            "admin": {"listen": "0.0.0.0:9443", "tls": TLS},
            "agents": {**CALLING["config"]["agents"], "flights": {"host": "flights.example.com"}},
        },
    },
}


class Charts:
    """Works on a copy of helm/, since the sidecar example gets its dependency written into it."""

    def __init__(self, folder):
        self.folder = shutil.copytree(ROOT / "helm", folder / "helm", symlinks=True)
        # Helm keeps its caches and settings under HOME, or without one in the working directory.
        self.environment = {"PATH": os.environ["PATH"], "KUBECONFIG": f"{folder}/none", "HOME": str(folder)}
        self.helm("dependency", "update", self.folder / "sidecar")

    def helm(self, *arguments):
        return run("helm", *arguments, env=self.environment)

    def arguments(self, shape, values=None):
        """The chart, with `values` on top of its example."""
        file = self.folder / f"{uuid4().hex}.json"
        file.write_text(json.dumps(values or {}))
        example = ["-f", self.folder / "ingress/example.yaml"] if shape == "ingress" else []
        return [self.folder / shape, *example, "-f", file]

    def render(self, shape, values=None, release=None):
        release = release or {"ingress": "a2a-proxy", "sidecar": "hotels"}[shape]
        return Objects(self.helm("template", release, *self.arguments(shape, values)))


class Objects(dict):
    """By `KIND/NAME`."""

    def __init__(self, text):
        documents = filter(None, yaml.safe_load_all(text))
        super().__init__({f"{each['kind']}/{each['metadata']['name']}": each for each in documents})

    def of(self, kind):
        return [each for each in self.values() if each["kind"] == kind]

    def pod(self, kind="Deployment"):
        (workload,) = self.of(kind)
        return workload["spec"]["template"]

    @property
    def config(self):
        (file,) = {each["data"].get("a2a-proxy.yaml") for each in self.of("ConfigMap")} - {None}
        return yaml.safe_load(file)
