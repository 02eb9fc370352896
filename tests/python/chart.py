"""The Helm chart, through a helm that knows only the cluster that it is given."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import yaml

from kube import bare_environment
from service import PATIENCE_S
from support import ROOT

CHART = ROOT / "deploy" / "helm" / "quantd"


def example(name):
    """The YAML of docs/kubernetes.md that starts with that name, as a comment."""
    manual = (ROOT / "docs" / "kubernetes.md").read_text()
    return yaml.safe_load(re.search(rf"```yaml\n# {name}\n(.*?)```", manual, re.DOTALL)[1])


def helm(*arguments, values=None, kubeconfig=None, status=0):
    """Runs a command that takes the chart as its last argument."""
    with tempfile.TemporaryDirectory() as home:
        empty = Path(home, "kubeconfig")
        empty.touch(0o600)
        done = subprocess.run(
            ["helm", *arguments, CHART, "--values=-"],
            input=json.dumps(values or {}),
            env=bare_environment(home) | {"KUBECONFIG": str(kubeconfig or empty)},
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def render(values, release="quantd"):
    """The objects of a release in the namespace `models`, by kind and name."""
    text = helm("template", "--namespace=models", release, values=values).stdout
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text) if item}


def pod_templates(objects):
    return {name: item["spec"]["template"] for (kind, name), item in objects.items() if kind == "Deployment"}
