"""The manual: the commands of the README and the first job are run as they are written, and every link holds."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest

from service import Service, dense_inputs, dense_model
from support import QUANTD, ROOT, run_ort

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DEFAULT_ADDRESS = "127.0.0.1:8080"


def commands_of(page):
    """Every block must be of commands, so that none escapes by its label."""
    blocks = FENCED.findall(page.read_text())
    assert {language for language, _ in blocks} == {"sh"}
    return [line for _, block in blocks for line in block.replace("\\\n", "").splitlines()]


def words_of(command):
    return shlex.split(command, comments=True)


@pytest.fixture
def checkout(tmp_path):
    """What the commands need of a checkout in which the quickstart has run."""
    for name, target in {"build/quantd": QUANTD, ".venv/quickstart/bin/python": sys.executable}.items():
        program = tmp_path / name
        program.parent.mkdir(parents=True)
        program.write_text(f'#!/bin/sh\nexec {shlex.quote(os.path.abspath(target))} "$@"\n')
        program.chmod(0o755)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def run(command, folder):
    env = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert not re.search("warning: (?!the result is slower)", done.stderr), done.stderr  # That one goes by a clock.
    return done.stdout


def serve(command, folder):
    """Starts the page's service, but on a free port."""
    assert words_of(command) == ["build/quantd", "serve"]
    return Service(folder)


def test_the_readme_sets_up_with_the_commands_that_run_in_a_clean_root():
    script = (ROOT / "scripts" / "test-clean-root").read_text()
    names = re.search(r"\|\| set -- (.*)", script)[1].split()
    assert "&& scripts/$name" in script
    assert [words_of(command) for command in commands_of(README)[:2]] == [[f"scripts/{name}"] for name in names]


def test_the_other_commands_of_the_readme_quantize_and_serve(checkout):
    onnx.save(dense_model(), checkout / "model.onnx")
    np.savez(checkout / "calib.npz", x=dense_inputs(256))
    quantizing, serving = commands_of(README)[2:]

    run(quantizing, checkout)
    assert (checkout / "small.onnx").stat().st_size < (checkout / "model.onnx").stat().st_size
    assert "<html" in (checkout / "report.html").read_text()
    with serve(serving, checkout) as service:
        assert "<html" in service.get("/").text


def test_the_first_job_goes_as_its_page_says(checkout):
    commands = commands_of(ROOT / "docs" / "first-job.md")
    start = commands.index("build/quantd serve")
    assert "://" not in "".join(commands[:start])
    assert set(re.findall(r"://([^/]*)", "".join(commands[start:]))) == {DEFAULT_ADDRESS}

    for command in commands[:start]:
        run(command, checkout)
    with serve(commands[start], checkout) as service:
        answers = [
            run(command.replace(DEFAULT_ADDRESS, service.address), checkout) for command in commands[start + 1 :]
        ]
        job, inference = (json.loads(answer) for answer in answers if answer)
        report = service.get(f"/jobs/{job['id']}/report").json()

    assert '"state":"succeeded"' in "".join(answers)
    assert (report["budget"]["met"], report["fidelity"]["held_out"]) == (True, True)
    assert np.argmax(inference["outputs"][0]["data"]) == 1

    samples = checkout / "samples"
    arrays = np.load(samples / "arrays.npz")
    for result in [samples / f"{name}.onnx" for name in ["small", "from-table", "from-arrays", "gated", "served"]]:
        assert result.stat().st_size < (samples / "model.onnx").stat().st_size / 3
        (scores,) = run_ort(onnx.load(result), {"pixels": arrays["pixels"]})
        assert np.mean(scores.argmax(axis=1) == arrays["labels"]) > 0.95


def prose_of(page):
    return FENCED.sub("", page.read_text())


def links_of(page):
    """The file and the anchor of each relative link."""
    targets = [target.partition("#") for target in re.findall(r"\]\(([^)]+)\)", prose_of(page)) if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {file for file, _ in links_of(README)} == {README}
