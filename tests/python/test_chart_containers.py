"""The real quantd, started as the chart would, so that the chart cannot drift from the flags or the metrics."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess

import pytest

from certificates import certify
from chart import example, pod_templates, render
from container import Container
from service import PATIENCE_S, dense_model, submit_slow_job, until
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
        "callbacks": {"secret": "what callbacks are signed with"},
    }
    with Release(tmp_path, MONITORED | values).pod("quantd", certificate=certificate) as pod:
        pod.http.headers["Authorization"] = "Bearer second"
        pod.get("/jobs")
        pod.get("/callback-secret", 404)  # The store's own is not in use.


def test_a_gpu_container_stops_where_it_finds_no_gpu(tmp_path):
    release = Release(tmp_path, MONITORED | {"server": {"gpus": 1}})
    with pytest.raises(AssertionError, match="cannot compute on cuda"), release.pod("quantd"):
        pass


def cluster_values(postgres_server, s3_server):
    aws = s3_server.env
    return MONITORED | {
        "mode": "cluster",
        "database": {"url": postgres_server.new_url()},
        "blobs": {"url": s3_server.new_url()},
        "aws": {
            "endpoint": s3_server.endpoint,
            "region": aws["AWS_REGION"],
            "accessKeyId": aws["AWS_ACCESS_KEY_ID"],
            "secretAccessKey": aws["AWS_SECRET_ACCESS_KEY"],
        },
        "workers": {"cpu": {}},
    }


def test_a_worker_runs_the_job_of_a_front_end_with_existing_secrets(tmp_path, postgres_server, s3_server):
    certificate, key = certify(tmp_path, "quantd")
    values = cluster_values(postgres_server, s3_server)
    secrets = {
        "auth": {"all": "first\nsecond\n", "token": "second"},
        "tls": {"tls.crt": certificate.read_text(), "tls.key": key.read_text()},
        "database": {"uri": values["database"]["url"]},
        "aws": s3_server.env,
        "callbacks": {"callback-secret": "what callbacks are signed with"},
    }
    results = s3_server.new_url()
    values |= {
        "allowUris": [results, s3_server.new_url()],
        "callbacks": {"existingSecret": "callbacks"},
        "auth": {"existingSecret": "auth", "key": "all"},
        "tls": {"existingSecret": "tls"},
        "database": {"existingSecret": "database", "key": "uri"},
        "aws": {"existingSecret": "aws", "endpoint": s3_server.endpoint, "region": s3_server.env["AWS_REGION"]},
    }
    release = Release(tmp_path, values, secrets)
    with (
        release.pod("quantd", certificate=certificate) as front_end,
        release.pod("quantd-worker-cpu", certificate=certificate) as worker,
    ):
        job = front_end.finish(front_end.submit(dense_model(), output_uri=results))
        assert job["id"] in worker.log()
    assert s3_server.keys(results) == ["model.onnx", "report.json"]


def series_of(pod, service):
    """Its samples as Prometheus would store them, with the labels that a ServiceMonitor adds."""
    target = f'namespace="models",service="{service}",instance="{pod.address}"'
    samples = re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", pod.get("/metrics").text, re.MULTILINE)
    return [{"series": f"{name}{{{target},{labels}}}", "values": value} for name, labels, value in samples]


def assert_queries_give(folder, queries, series, expected):
    cases = [{"expr": query, "exp_samples": [{"labels": "{}", "value": expected}]} for query in queries]
    path = folder / "queries.json"
    path.write_text(json.dumps({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": cases}]}))
    command = ["promtool", "test", "rules", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def scaling_queries(objects):
    """KEDA's, and the one that the manual's rule for prometheus-adapter makes of the HPA's metric."""
    (trigger,) = objects["ScaledObject", "quantd-worker-cpu"]["spec"]["triggers"]
    (external,) = objects["HorizontalPodAutoscaler", "quantd-worker-other"]["spec"]["metrics"]
    metric = external["external"]["metric"]
    (rule,) = example("prometheus-adapter.yaml")["rules"]["external"]
    assert rule["name"]["as"] == metric["name"]
    matchers = ",".join(f'{label}="{value}"' for label, value in metric["selector"]["matchLabels"].items())
    return trigger["metadata"]["query"], rule["metricsQuery"].replace("<<.LabelMatchers>>", matchers)


def test_the_autoscalers_count_each_unfinished_job_once(tmp_path, postgres_server, s3_server):
    workers = {
        "cpu": {"autoscaling": {"kind": "keda", "prometheusUrl": "http://prometheus"}},
        "other": {"autoscaling": {"kind": "hpa"}},
    }
    release = Release(tmp_path, cluster_values(postgres_server, s3_server) | {"workers": workers})
    with release.pod("quantd") as first, release.pod("quantd", 1) as second, release.pod("quantd-worker-cpu") as worker:
        running = submit_slow_job(first)
        pid = until(lambda: re.search(rf'in process (\d+).*"job_id":"{running}"', worker.log()))[1]
        os.kill(int(pid), signal.SIGSTOP)
        for front_end in first, second:
            front_end.submit(dense_model())
        series = series_of(first, "quantd") + series_of(second, "quantd") + series_of(worker, "quantd-workers")
    another_release = {"series": 'quantd_queue_depth{namespace="models",service="another"}', "values": "9"}
    assert_queries_give(tmp_path, scaling_queries(release.objects), [*series, another_release], 3)
