"""A real control plane on loopback: etcd, kube-apiserver and the controllers that make Pods. No node."""

import json
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.deploy.tools import program
from tests.support.ports import free_port
from tests.support.tls import Tls

CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount"
# Stand-ins with no schema, for kinds that other projects define.
CUSTOM = {
    "HTTPRoute": "gateway.networking.k8s.io",
    "ServiceMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
}


class Cluster:
    def __init__(self, folder, running):
        self._folder, self._running, self._processes = folder, running, {}
        tls, token, port = Tls(folder), secrets.token_hex(), free_port()
        url, etcd, peer = f"https://127.0.0.1:{port}", *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(_kubeconfig(url, token, tls.ca_file)))
        headers = {"Authorization": f"Bearer {token}"}
        self.api = running.enter_context(
            httpx.Client(
                base_url=url, headers=headers, verify=tls.client_context(), timeout=60, trust_env=False
            )
        )
        self._start(
            "etcd",
            f"--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}",
            f"--tls-cert-file={tls.cert_file} --tls-private-key-file={tls.key_file} --token-auth-file=tokens",
            f"--service-account-key-file={tls.cert_file} --service-account-signing-key-file={tls.key_file}",
            f"--service-account-issuer={url} --service-cluster-ip-range=10.96.0.0/16",
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --authorization-mode=RBAC",
        )
        self.until(lambda: self.api.get("/readyz").is_success)
        self._start(
            "kube-controller-manager",
            f"--kubeconfig=kubeconfig --controllers={CONTROLLERS} --secure-port=0 --leader-elect=false",
        )
        for kind, group in CUSTOM.items():
            self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _definition(kind, group))
            self.until(lambda group=group, kind=kind: kind in self.api.get(f"/apis/{group}/v1").text)

    def namespace(self):
        """A new one, at the restricted Pod Security level."""
        name = f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.until(lambda: self.items(name, "serviceaccounts"))
        return name

    def create(self, path, body):
        reply = self.api.post(path, json=body)
        assert reply.is_success, reply.text

    def items(self, namespace, plural, api="/api/v1"):
        return self.api.get(f"{api}/namespaces/{namespace}/{plural}").raise_for_status().json()["items"]

    def until(self, condition):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for name, process in self._processes.items():
                assert process.poll() is None, (self._folder / f"{name}.log").read_text()[-3000:]
            with suppress(httpx.TransportError):
                if result := condition():
                    return result
            time.sleep(0.1)
        raise TimeoutError(f"see the logs in {self._folder}")

    def _start(self, name, *flags):
        with (self._folder / f"{name}.log").open("wb") as log:
            command = [program(name), *" ".join(flags).split()]
            process = subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)
        self._processes[name] = process
        self._running.callback(process.wait)
        self._running.callback(process.kill)


@contextmanager
def running_cluster(folder):
    with ExitStack() as running:
        yield Cluster(folder, running)


def _kubeconfig(url, token, authority):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(authority)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }


def _definition(kind, group):
    plural, anything = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}
            ],
        },
    }
