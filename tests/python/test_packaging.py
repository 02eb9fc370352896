"""What `meson install` puts on a machine. scripts/test-package tries the same, and the .deb, in clean roots."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from service import Service, dense_inputs, dense_model, npz
from support import QUANTD, ROOT, needs_services, quantd

BUILD = Path(QUANTD).parent
pytestmark = pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="needs a QUANTD in its build folder")


def output_of(*command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def words(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    root = tmp_path_factory.mktemp("staged")
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return root


@pytest.fixture(scope="module")
def prefix(staged):
    (executable,) = staged.rglob("bin/quantd")
    return executable.parents[1]


def test_the_installed_executable_serves_and_quantizes(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Service, "executable", prefix / "bin" / "quantd")
    with Service(tmp_path) as service:
        service.get("/openapi.yaml")
        service.finish(service.submit(dense_model(), npz(x=dense_inputs()), precision="int8"))


def test_the_man_page_says_all_that_the_help_says(prefix):
    page = prefix / "share" / "man" / "man1" / "quantd.1"
    text = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", page)
    commands = re.findall(r"^  (\w+) ", quantd("--help").stdout, re.MULTILINE)
    assert {"serve", "quantize"} < set(commands)
    for command in commands:
        expected = re.sub(r"^Usage: |^  -h, --help .*", "", quantd(command, "--help").stdout, flags=re.MULTILINE)
        assert words(expected) in words(text)
    assert quantd("--version").stdout.strip() in text
    assert not re.search("@[A-Z_]+@", text)


def test_the_links_of_the_installed_manual_hold(prefix):
    manual = prefix / "share" / "doc" / "quantd"
    links = [
        page.parent / target
        for page in manual.rglob("*.md")
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text())
    ]
    assert len(links) > 50
    assert [link for link in links if not link.exists()] == []


def test_the_environment_file_suggests_only_flags_that_there_are(prefix):
    settings = (prefix / "share" / "doc" / "quantd" / "quantd.env").read_text()
    flags = {"--" + name.lower().replace("_", "-") for name in re.findall(r"^#QUANTD_(\w+)=", settings, re.MULTILINE)}
    assert flags
    assert flags <= set(quantd("serve", "--help").stdout.split())


@needs_services
def test_systemd_accepts_the_unit_and_finds_it_well_confined(staged, prefix, tmp_path):
    installed = (prefix / "lib" / "systemd" / "system" / "quantd.service").read_text()
    unit = tmp_path / "quantd.service"
    unit.write_text(installed.replace("ExecStart=", f"ExecStart={staged}"))
    assert output_of("systemd-analyze", "verify", "--man=no", unit) == ""
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_image_is_given_every_file_that_the_build_names(tmp_path):
    for pattern in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        for path in ROOT.glob(pattern):
            copy = tmp_path / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    output_of("meson", "setup", "-Dtests=false", "-Dcuda=disabled", tmp_path / "build", tmp_path)
    assert (tmp_path / "build" / "build.ninja").exists()
