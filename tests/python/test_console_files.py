"""How the console's files are served. test_console.py uses them in a browser."""

import pytest

from service import Service, assert_problem
from support import ROOT

FILES = [path for path in (ROOT / "api" / "console").iterdir() if path.suffix in (".html", ".css", ".js", ".svg")]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("console")) as started:
        yield started


def policy_of(response):
    return dict(directive.split(maxsplit=1) for directive in response.headers["Content-Security-Policy"].split(";"))


def test_every_file_is_built_in(service):
    for path in FILES:
        assert service.get(f"/console/{path.name}").content == path.read_bytes(), path
    assert service.get("/").content == service.get("/console/index.html").content
    assert_problem(service.get("/console/meson.build", 404), "not_found", "meson.build")


def test_the_policy_allows_only_its_own_files(service):
    policy = policy_of(service.get("/"))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}


def test_the_frame_of_a_report_runs_no_script_and_asks_for_nothing(service):
    policy = policy_of(service.get("/console/frame.html"))
    sources = {name: value for name, value in policy.items() if name.endswith("-src")}
    assert sources == {"default-src": "'none'", "style-src": "'unsafe-inline'", "img-src": "data:"}
