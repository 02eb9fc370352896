"""A real Kubernetes API server with its etcd, on loopback. No controller or kubelet runs, so no pod ever starts."""

import json
import os
import secrets
import subprocess
import time

import requests

from certificates import certify
from loopback import free_ports
from service import PATIENCE_S, until

ETCD_FLAGS = "--logger=zap", "--log-level=error"
API_SERVER_FLAGS = (
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",  # It would refuse a loopback address.
    "--service-cluster-ip-range=10.96.0.0/24",
    "--service-account-issuer=tests",
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
)


class ApiServer:
    """Clients reach it through `kubeconfig`, which names nothing else."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.etcd_port, self.peer_port, self.port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = certify(folder, "api-server")
        self.token = secrets.token_hex()
        self.kubeconfig = folder / "kubeconfig"
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.verify = str(self.certificate)
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def __enter__(self):
        try:
            self.start_etcd()
            self.start_api_server()
            self.write_kubeconfig()
            until(self.is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def spawn(self, program, *arguments):
        with (self.folder / f"{program}.log").open("w") as log:
            command = [program, *arguments]
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=bare_environment(self.folder)))

    def start_etcd(self):
        clients, peers = f"http://127.0.0.1:{self.etcd_port}", f"http://127.0.0.1:{self.peer_port}"
        self.spawn(
            "etcd",
            *ETCD_FLAGS,
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )

    def start_api_server(self):
        users = self.folder / "users.csv"
        users.write_text(f"{self.token},tester,tester,system:masters\n")
        self.spawn(
            "kube-apiserver",
            *API_SERVER_FLAGS,
            f"--secure-port={self.port}",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            f"--token-auth-file={users}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--service-account-key-file={self.certificate}",
            f"--service-account-signing-key-file={self.key}",
        )

    def write_kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": {"token": self.token}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def is_ready(self):
        for process in self.processes:
            assert process.poll() is None, (self.folder / f"{process.args[0]}.log").read_text()
        try:
            return self.http.get(f"{self.url}/readyz", timeout=PATIENCE_S).ok
        except requests.ConnectionError:
            time.sleep(0.1)
            return False

    def get(self, path):
        response = self.http.get(self.url + path, timeout=PATIENCE_S)
        assert response.status_code == 200, response.text
        return response.json()

    def create(self, path, body, status=201):
        """An unknown field is an error, and so is a warning."""
        response = self.http.post(self.url + path, json=body, params={"fieldValidation": "Strict"}, timeout=PATIENCE_S)
        assert response.status_code == status, response.text
        assert "Warning" not in response.headers, response.headers["Warning"]
        return response.json()

    def create_restricted_namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def define_kind(self, group, version, kind):
        """A stand-in for an operator's custom resource. It takes any fields."""
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        until(lambda: self.http.get(f"{self.url}/apis/{group}/{version}", timeout=PATIENCE_S).ok)


def bare_environment(home):
    """With it, a program finds no cluster, engine, proxy or settings of the user's."""
    return {"PATH": os.environ["PATH"], "HOME": str(home)}
