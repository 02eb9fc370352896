"""The Compose files: what docker-compose makes of them, and whether quantd starts with that. No engine takes part."""

import json
import subprocess
from pathlib import PurePath

from container import Container
from kube import bare_environment
from service import PATIENCE_S, dense_model
from support import ROOT, needs_services

pytestmark = needs_services

TOKEN = "a-token"
PASSWORDS = {"POSTGRES_PASSWORD": "of-postgres", "S3_SECRET": "of-s3"}


def config(folder, name, variables):
    command = ["docker-compose", "--file", ROOT / "deploy" / name, "config", "--format=json"]
    env = bare_environment(folder) | {"DOCKER_HOST": f"unix://{folder}/no-engine"} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S, check=False)


def services(folder, name, variables=None):
    done = config(folder, name, variables or {})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def start(folder, service):
    (secret,) = service["secrets"]
    target = PurePath("/run/secrets", secret["target"])
    mounts = {volume["target"]: {} for volume in service["volumes"]} | {str(target.parent): {target.name: TOKEN}}
    container = Container(folder, service["command"] or ["serve"], service["environment"], mounts)
    container.http.headers["Authorization"] = f"Bearer {TOKEN}"
    return container


def test_one_machine_runs_a_job(tmp_path):
    with start(tmp_path, services(tmp_path, "compose.yaml")["quantd"]) as service:
        service.finish(service.submit(dense_model()))


def test_the_cluster_has_no_default_password(tmp_path):
    for name in PASSWORDS:
        done = config(tmp_path, "compose.cluster.yaml", PASSWORDS | {name: ""})
        assert done.returncode != 0
        assert f"{name} is missing a value" in done.stderr


def test_only_the_front_ends_are_published_and_only_on_loopback(tmp_path):
    cluster = services(tmp_path, "compose.cluster.yaml", PASSWORDS)
    published = {(name, port["host_ip"]) for name, service in cluster.items() for port in service.get("ports", [])}
    assert published == {("front-end", "127.0.0.1")}


def test_a_worker_of_the_cluster_runs_the_job_of_a_front_end(tmp_path, postgres_server, s3_server):
    cluster = services(tmp_path, "compose.cluster.yaml", PASSWORDS)
    ours = s3_server.env | {"QUANTD_DATABASE": postgres_server.new_url(), "QUANTD_BLOBS": s3_server.new_url()}
    for name in "front-end", "worker":
        variables = cluster[name]["environment"]
        assert variables["QUANTD_DATABASE"] == "postgresql://quantd:of-postgres@postgres/quantd"
        assert cluster["s3"]["environment"].items() <= variables.items()
        assert variables.keys() - ours.keys() == {"QUANTD_TOKEN_FILE"}, "each address must become the test's own"
        variables |= {name: ours[name] for name in variables.keys() & ours.keys()}
    with (
        start(tmp_path / "front", cluster["front-end"]) as front_end,
        start(tmp_path / "worker", cluster["worker"]) as worker,
    ):
        job = front_end.finish(front_end.submit(dense_model()))
        assert job["id"] in worker.log()
