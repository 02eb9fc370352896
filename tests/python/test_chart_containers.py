"""The real quantd, started as the chart would, so that the chart cannot drift from the flags or the metrics."""

import base64
import contextlib
import json

import pytest

from certificates import certify
from chart import pod_templates, render
from container import Container
from service import dense_model
from support import needs_services

pytestmark = needs_services

MONITORED = {"serviceMonitor": {"enabled": True}}


class Release:
    """Does with rendered objects what a kubelet and Prometheus would."""

    def __init__(self, folder, values, existing_secrets=None):
        self.folder = folder
        self.objects = render(values)
        own = self.objects.get(("Secret", "quantd"), {}).get("data", {})
        self.secrets = {"quantd": {key: base64.b64decode(text).decode() for key, text in own.items()}}
        self.secrets |= existing_secrets or {}

    def secret(self, name, key):
        return self.secrets[name][key]

    def files(self, volume):
        sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
        return {item["path"]: self.secret(one["name"], item["key"]) for one in sources for item in one["items"]}

    def variable(self, entry):
        return entry["value"] if "value" in entry else self.secret(**entry["valueFrom"]["secretKeyRef"])

    @contextlib.contextmanager
    def pod(self, deployment, replica=0, certificate=None):
        """Starts its container, and checks its probes and the scrape. Later requests have the scrape's token."""
        spec = pod_templates(self.objects)[deployment]["spec"]
        (container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounts = {mount["mountPath"]: self.files(volumes[mount["name"]]) for mount in container["volumeMounts"]}
        variables = {entry["name"]: self.variable(entry) for entry in container.get("env", [])}
        (port,) = container["ports"]
        assert f"--listen=0.0.0.0:{port['containerPort']}" in container["args"]

        with Container(self.folder / f"{deployment}-{replica}", container["args"], variables, mounts) as running:
            running.http.verify = str(certificate) if certificate else True
            for kind in "startup", "liveness", "readiness":
                self.ask(running, port, **container[f"{kind}Probe"]["httpGet"])
            self.scrape(running, port)
            yield running

    def scrape(self, running, port):
        (endpoint,) = self.objects["ServiceMonitor", "quantd"]["spec"]["endpoints"]
        if "authorization" in endpoint:
            running.get(endpoint["path"], 401)
            running.http.headers["Authorization"] = f"Bearer {self.secret(**endpoint['authorization']['credentials'])}"
        assert "quantd_build_info" in self.ask(running, port, endpoint["path"], endpoint["port"], endpoint["scheme"])

    @staticmethod
    def ask(running, declared, path, port, scheme):
        assert port == declared["name"]
        assert running.url.startswith(f"{scheme.lower()}://")
        return running.get(path).text


@pytest.mark.parametrize("auth", [{}, {"enabled": False}], ids=["generated token", "no token"])
def test_the_one_pod_runs_a_job(tmp_path, auth):
    with Release(tmp_path, MONITORED | {"auth": auth}).pod("quantd") as pod:
        pod.finish(pod.submit(dense_model()))
        assert json.loads(pod.log().splitlines()[0])["level"] == "info"


def test_secrets_from_the_values_reach_it(tmp_path):
    certificate, key = certify(tmp_path, "quantd")
    values = {
        "auth": {"tokens": ["first", "second"]},
        "tls": {"certificate": certificate.read_text(), "key": key.read_text()},
    }
    with Release(tmp_path, MONITORED | values).pod("quantd", certificate=certificate) as pod:
        pod.http.headers["Authorization"] = "Bearer second"
        pod.get("/jobs")


def test_a_gpu_container_stops_where_it_finds_no_gpu(tmp_path):
    release = Release(tmp_path, MONITORED | {"server": {"gpus": 1}})
    with pytest.raises(AssertionError, match="cannot compute on cuda"), release.pod("quantd"):
        pass
