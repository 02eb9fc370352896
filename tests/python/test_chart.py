"""The Helm chart: what it renders, what it refuses, and what a real API server makes of it."""

import base64
import json
import re

import pytest
import yaml

from chart import CHART, example, helm, pod_templates, render
from kube import ApiServer
from support import ROOT, needs_services, quantd

pytestmark = needs_services

CLUSTER = {
    "mode": "cluster",
    "database": {"url": "postgresql://quantd:hidden-password@database/quantd"},
    "blobs": {"url": "s3://models/quantd"},
    "workers": {"cpu": {}},
}
GIVEN_SECRETS = {
    "auth": {"tokens": ["hidden-token", "hidden-too"]},
    "tls": {"certificate": "hidden-certificate", "key": "hidden-key"},
    "aws": {"accessKeyId": "hidden-id", "secretAccessKey": "hidden-access-key"},
    "callbacks": {"secret": "hidden-callback-secret"},
}
EXISTING_SECRETS = {section: {"existingSecret": f"my-{section}"} for section in [*GIVEN_SECRETS, "database"]}
MONITORED = {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}}
KEDA = {"kind": "keda", "prometheusUrl": "http://prometheus:9090"}
EXTRAS = {
    "image": {"pullSecrets": ["registry"]},
    "ingress": {"enabled": True, "host": "quantd.example.com", "className": "proxy", "tlsSecret": "outer"},
    "service": {"type": "LoadBalancer", "port": 443, "annotations": {"example.com/internal": "true"}},
    "serviceAccount": {"name": "models", "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/a"}},
    "disruptionBudget": {"maxUnavailable": "50%"},
    "bindAddress": "[::]",
    "extraEnv": [{"name": "QUANTD_RETENTION", "value": "30d"}],
    "extraVolumes": [{"name": "trust", "configMap": {"name": "trust"}}],
    "extraVolumeMounts": [{"name": "trust", "mountPath": "/trust"}],
    "workerDefaults": {"podLabels": {"team": "ml"}, "podAnnotations": {"a": "1"}, "nodeSelector": {"disk": "ssd"}},
    "workers": {"cpu": {"autoscaling": {"kind": "hpa"}}, "gpu": {"gpus": 2, "autoscaling": KEDA | {"minReplicas": 0}}},
}
MODES = {
    "single": {},
    "single-gpu-open": {"server": {"gpus": 1}, "auth": {"enabled": False}, "persistence": {"existingClaim": "mine"}},
    "cluster-manual": example("cluster.yaml"),
    "cluster-existing-secrets": CLUSTER | EXISTING_SECRETS | MONITORED,
    "cluster-everything": CLUSTER | GIVEN_SECRETS | MONITORED | EXTRAS,
}


def container(template):
    (only,) = template["spec"]["containers"]
    return only


def pool(**values):
    return CLUSTER | {"workers": {"cpu": values}}


# What it renders


@pytest.mark.parametrize("mode", MODES)
def test_lint_passes(mode):
    done = helm("lint", "--strict", values=MODES[mode])
    assert not re.search("warn|error|fail:", done.stdout + done.stderr, re.IGNORECASE)


def test_it_names_this_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] in quantd("--version").stdout.split()


def test_the_default_is_one_pod_on_a_volume():
    objects = render({})
    assert {kind for kind, _ in objects} == {
        "Deployment",
        "PersistentVolumeClaim",
        "Secret",
        "Service",
        "ServiceAccount",
    }
    spec = objects["Deployment", "quantd"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "quantd"}} in spec["template"]["spec"]["volumes"]


def test_a_pool_has_its_own_values_over_the_defaults():
    defaults = {"gpus": 2, "replicas": 3, "tolerations": [{"key": "spot", "operator": "Exists"}]}
    workers = {"gpu": {}, "cpu": {"gpus": 0, "replicas": 0, "tolerations": [], "extraArgs": ["--job-time=1h"]}}
    objects = render(
        CLUSTER | {"workerDefaults": defaults, "workers": workers, "image": {"tag": "7"}, "extraArgs": None}
    )
    assert [objects["Deployment", f"quantd-worker-{name}"]["spec"]["replicas"] for name in workers] == [3, 0]

    gpu, cpu = (pod_templates(objects)[f"quantd-worker-{name}"] for name in workers)
    assert [toleration["key"] for toleration in gpu["spec"]["tolerations"]] == ["spot", "nvidia.com/gpu"]
    assert (container(gpu)["image"], container(gpu)["resources"]["limits"]["nvidia.com/gpu"]) == ("quantd:7-gpu", 2)
    assert {"--device=cuda", "--workers=2"} <= set(container(gpu)["args"])
    assert (container(cpu)["image"], container(cpu)["args"][-1]) == ("quantd:7", "--job-time=1h")
    assert not re.search("nvidia|cuda|spot", json.dumps(cpu))


def test_a_null_lifts_a_limit_of_a_pool():
    template = pod_templates(render(pool(resources={"limits": {"cpu": None}})))["quantd-worker-cpu"]
    assert container(template)["resources"]["limits"] == {"memory": "8Gi"}


def test_selectors_pick_the_right_pods():
    def picked(selector):
        return [name for name, pod in pods.items() if selector.items() <= pod["metadata"]["labels"].items()]

    objects = render(MODES["cluster-everything"])
    pods = pod_templates(objects)
    assert picked(objects["Service", "quantd"]["spec"]["selector"]) == ["quantd"]
    assert picked(objects["PodDisruptionBudget", "quantd"]["spec"]["selector"]["matchLabels"]) == ["quantd"]
    assert picked(objects["Service", "quantd-workers"]["spec"]["selector"]) == [
        "quantd-worker-cpu",
        "quantd-worker-gpu",
    ]
    for name in pods:
        assert picked(objects["Deployment", name]["spec"]["selector"]["matchLabels"]) == [name]
    monitored = objects["ServiceMonitor", "quantd"]["spec"]["selector"]["matchLabels"]
    for name in "quantd", "quantd-workers":
        assert monitored.items() <= objects["Service", name]["metadata"]["labels"].items()


def test_an_upgrade_leaves_a_scaled_pool_at_its_size():
    objects = render(MODES["cluster-everything"])
    for kind, name in ("HorizontalPodAutoscaler", "quantd-worker-cpu"), ("ScaledObject", "quantd-worker-gpu"):
        assert "replicas" not in objects["Deployment", objects[kind, name]["spec"]["scaleTargetRef"]["name"]]["spec"]


def test_secrets_stay_in_the_secret_and_a_new_one_replaces_the_pods():
    objects = render(MODES["cluster-everything"])
    assert "hidden" not in json.dumps(list(objects.values()))
    changed = pod_templates(render(MODES["cluster-everything"] | {"callbacks": {"secret": "another"}}))
    assert all(changed[name] != template for name, template in pod_templates(objects).items())


def test_existing_secrets_are_used_as_they_are():
    objects = render(MODES["cluster-existing-secrets"])
    assert ("Secret", "quantd") not in objects
    for template in pod_templates(objects).values():
        assert set(re.findall(r'"my-(\w+)"', json.dumps(template))) == set(EXISTING_SECRETS)


def test_a_role_gets_a_token_where_quantd_is_told_to_look():
    template = pod_templates(render(MODES["cluster-manual"]))["quantd"]
    variables = {entry["name"]: entry.get("value") for entry in container(template)["env"] if "AWS" in entry["name"]}
    (mount,) = (mount for mount in container(template)["volumeMounts"] if mount["name"] == "secrets")
    (volume,) = (volume for volume in template["spec"]["volumes"] if volume["name"] == "secrets")
    token = volume["projected"]["sources"][-1]["serviceAccountToken"]
    assert variables["AWS_WEB_IDENTITY_TOKEN_FILE"] == f"{mount['mountPath']}/{token['path']}"
    assert variables.keys() <= set(re.findall(r"AWS_\w+", (ROOT / "docs" / "s3.md").read_text()))


def test_the_grace_period_outlasts_the_longest_stop():
    stop_s = int(re.search(r"LONGEST_STOP_S = (\d+)", (ROOT / "src" / "cli" / "host.c").read_text())[1])
    tightest = pod_templates(render(CLUSTER | {"shutdown": {"gracePeriodSeconds": 30}}))["quantd"]
    delay_s = container(tightest)["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert tightest["spec"]["terminationGracePeriodSeconds"] > delay_s + stop_s


# What it refuses

REFUSALS = [
    ({"mode": "many"}, "/mode"),
    ({"replicas": 2}, "'replicas' not allowed"),
    (pool(gpu=1), "'gpu' not allowed"),
    (pool(jobs=0), "/workers/cpu/jobs"),
    (CLUSTER | {"workers": {"Big_One": {}}}, "Big_One"),
    (CLUSTER | {"blobs": {"url": "models"}}, "/blobs/url"),
    ({"tls": None}, "missing property 'tls'"),
    ({"server": {"autoscaling": KEDA}}, "only workers scale"),
    ({"server": {"replicas": 2}}, "only one pod can use the volume"),
    (CLUSTER | {"mode": "single"}, "set mode to cluster"),
    (CLUSTER | {"database": {}}, "needs PostgreSQL"),
    (CLUSTER | {"blobs": {}}, "needs S3"),
    (CLUSTER | {"workers": {}}, "needs a pool of workers"),
    (CLUSTER | {"server": {"jobs": 1}}, "front ends run no jobs"),
    (CLUSTER | {"persistence": {"existingClaim": "old"}}, "uses no volume"),
    (CLUSTER | {"database": {"url": "mysql://me:hidden@host"}}, "database.url must have the form"),
    ({"auth": {"tokens": ["hidden"], "existingSecret": "mine"}}, "auth has both"),
    ({"auth": {"tokens": ["hidden words"]}}, "without spaces"),
    ({"auth": {"tokens": ["hidden"], "enabled": False}}, "auth.enabled is false"),
    ({"tls": {"key": "hidden"}}, "tls.certificate and tls.key go together"),
    ({"aws": {"secretAccessKey": "hidden"}}, "aws.accessKeyId and aws.secretAccessKey go together"),
    ({"aws": {"existingSecret": "mine", "roleArn": "arn:role"}}, "both keys and a roleArn"),
    ({"shutdown": {"gracePeriodSeconds": 29}}, "must be at least 30"),
    ({"ingress": {"enabled": True}}, "ingress.host is missing"),
    ({"serviceAccount": {"create": False, "annotations": {"a": "b"}}}, "needs serviceAccount.create"),
    ({"extraArgs": ["--listen=0.0.0.0:80"]}, "--listen is the chart's to set"),
    (pool(extraEnv=[{"name": "QUANTD_NO_AUTH", "value": "1"}]), "use auth.enabled"),
    (pool(scratchSize="10240Mi"), "workers.cpu.scratchSize must be more"),
    (pool(resources={"limits": {"nvidia.com/gpu": 1}}), "ask for GPUs with workers.cpu.gpus"),
    (pool(autoscaling=KEDA | {"minReplicas": 9}), "more than maxReplicas"),
    (pool(autoscaling={"kind": "hpa", "minReplicas": 0}), "cannot scale to 0"),
    (pool(autoscaling={"kind": "keda"}), "prometheusUrl is missing"),
    (pool(autoscaling=KEDA) | {"fullnameOverride": "q" * 50}, "up to 54 characters"),
    (pool(autoscaling=KEDA), "set serviceMonitor.enabled"),
]


@pytest.mark.parametrize(("values", "words"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_values_that_cannot_work_are_refused(values, words):
    message = helm("template", "quantd", values=values, status=1).stderr
    assert words in message
    assert "hidden" not in message


# What an API server makes of it


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as started:
        started.define_kind("monitoring.coreos.com", "v1", "ServiceMonitor")
        started.define_kind("keda.sh", "v1alpha1", "ScaledObject")
        yield started


def install(cluster, namespace, values, release="quantd"):
    """Installs or upgrades, and returns the templates of the pods as the API server has them."""
    arguments = "upgrade", "--install", f"--namespace={namespace}", release
    assert helm(*arguments, values=values, kubeconfig=cluster.kubeconfig).stderr == ""
    deployments = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
    return {item["metadata"]["name"]: item["spec"]["template"] for item in deployments}


def create_pod(cluster, namespace, name, template, status=201):
    """As a controller would. The security level is enforced on Pods alone."""
    pod = {"metadata": template["metadata"] | {"name": name}, "spec": template["spec"]}
    return cluster.create(f"/api/v1/namespaces/{namespace}/pods", pod, status)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_admitted_as_restricted(cluster, mode):
    cluster.create_restricted_namespace(mode)
    templates = install(cluster, mode, MODES[mode])
    assert len(templates) == 1 + len(MODES[mode].get("workers", {}))
    for name, template in templates.items():
        pod = create_pod(cluster, mode, name, template)
        assert container(pod)["securityContext"]["readOnlyRootFilesystem"]
        assert pod["spec"]["enableServiceLinks"] is False


def test_a_pod_that_breaks_the_level_is_refused(cluster):
    cluster.create_restricted_namespace("broken")
    (template,) = install(cluster, "broken", {}, release="r" * 53).values()
    template["spec"]["securityContext"]["runAsUser"] = 0
    refusal = create_pod(cluster, "broken", "root", template, status=403)
    assert 'violates PodSecurity "restricted:latest": runAsUser=0' in refusal["message"]


def test_the_token_and_the_volume_outlast_upgrades(cluster):
    def kept():
        token = cluster.get("/api/v1/namespaces/upgraded/secrets/quantd")["data"]["tokens"]
        claim = cluster.get("/api/v1/namespaces/upgraded/persistentvolumeclaims/quantd")["metadata"]
        return base64.b64decode(token), claim["uid"], claim.get("deletionTimestamp")

    cluster.create_restricted_namespace("upgraded")
    templates = install(cluster, "upgraded", {})
    before = kept()
    assert len(before[0]) == 40
    assert len(install(cluster, "upgraded", CLUSTER)) == 2
    assert install(cluster, "upgraded", {"mode": "single"}) == templates
    assert kept() == before
