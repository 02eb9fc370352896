"""The console in Chromium. Every test also fails on an error in the browser's log, or a request to another origin."""

import io
import json
import os
import re
import subprocess
import tarfile

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

from browser import DOWN, ENTER, ESCAPE, SPACE, TAB
from service import OPENAPI, Service, dense_inputs, dense_model, digest, npz, submit_slow_job, until
from support import make_model, needs_services

pytestmark = needs_services

TOKEN = "s3cret+token/0"
MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD = '-it\'s "a" $(file); with,all\\sorts é'


class Console:
    """The console of one service, as its user sees it."""

    def __init__(self, browser, service):
        self.browser = browser
        self.service = service
        self.expected_complaints = []

    def visit(self, address, text):
        self.browser.open(f"{self.service.url}/#{address}")
        self.wait_for(text)

    def wait_for(self, text):
        until(lambda: text in self.browser.text())

    def control(self, text):
        """The visible button, link or fold with that text."""
        script = """return [...document.querySelectorAll('button, a, summary')]
            .find((element) => element.textContent === arguments[0] && element.checkVisibility())"""
        return until(lambda: self.browser.element(script, text))

    def click(self, text):
        self.control(text).click()

    def field(self, name):
        return self.browser.find(f'[name="{name}"]')

    def select(self, name, value):
        self.browser.element(
            "return [...arguments[0]].find((o) => o.value === arguments[1])", self.field(name), value
        ).click()

    def tab_to(self, label):
        """Each stop on the way must have a name, and show that it has the focus."""
        for _ in range(40):
            self.browser.press(TAB)
            name = self.browser.focused().label.strip()
            assert name
            assert self.browser.run("return getComputedStyle(document.activeElement).outlineStyle") != "none", name
            if name == label:
                return
        pytest.fail(f"the keyboard does not reach {label}")

    def rows(self, label):
        script = "return [...arguments[0].rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"
        return self.browser.run(script, self.browser.find(f'[aria-label="{label}"] tbody'))

    def config(self):
        return json.loads(self.field("config")["value"])

    def job_shown(self, state="succeeded"):
        job_id = until(lambda: re.search(r"#/jobs/(\w+)$", self.browser.address()))[1]
        self.browser.find(f".badge.{state}")
        return self.service.job(job_id)

    def start_job(self, state="succeeded"):
        self.click("Start the job")
        return self.job_shown(state)

    def copy_command(self):
        self.click("The same with curl")
        self.click("Copy the command")
        self.browser.devtools("Browser.grantPermissions", permissions=["clipboardReadWrite"])
        return self.browser.run("return navigator.clipboard.readText()")

    def run_command(self, command, folder):
        env = {"PATH": os.environ["PATH"], "QUANTD_TOKEN": TOKEN}
        done = subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, command + done.stdout + done.stderr
        return self.service.finish(json.loads(done.stdout)["id"])

    def expect_complaints(self, pattern):
        """Chromium logs every answer that is no success."""
        self.expected_complaints.append(pattern)

    def check(self):
        complaints, urls = self.browser.complaints(), self.browser.requests()
        self.browser.open("about:blank")
        assert [text for text in complaints if not any(re.search(p, text) for p in self.expected_complaints)] == []
        assert urls
        assert [url for url in urls if not url.removeprefix("blob:").startswith(f"{self.service.url}/")] == []
        assert [url for url in urls if "s3cret" in url] == []


@pytest.fixture
def console(browser, tmp_path):
    with Service(tmp_path) as service:
        shown = Console(browser, service)
        yield shown
        shown.check()


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    onnx.save(dense_model(), folder / "dense.onnx")
    np.savez(folder / "calib.npz", x=dense_inputs())
    return folder


def choose_files(console, files):
    console.visit("/", "New job")
    console.field("model").choose(files / "dense.onnx")
    console.field("calibration").choose(files / "calib.npz")
    console.wait_for("calib.npz · ")


def finished(service, state="succeeded", **config):
    return service.finish(service.submit(dense_model(), npz(x=dense_inputs()), **config), state)


def members_of(service, dataset):
    with tarfile.open(fileobj=io.BytesIO(service.get(f"/datasets/{dataset}/file").content)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def check_result_can_be_had(console, job):
    browser = console.browser
    console.click("Download the model")
    assert digest(browser.downloaded("model.onnx")) == job["result"]["model"]
    for route, name in ("report", "report.json"), ("report.html", "report.html"):
        console.click(f"Download {name}")
        assert browser.downloaded(name) == console.service.get(f"/jobs/{job['id']}/{route}").content
    console.click("Open the report")
    inside = "const page = document.querySelector('iframe')?.contentDocument; return "
    until(lambda: browser.run(inside + "page?.body?.innerText.includes('second')"))
    assert browser.run(inside + "page.styleSheets[0].cssRules.length") > 0


def test_from_upload_to_download(console, files):
    choose_files(console, files)
    console.select("precision", "int8")
    console.field("budget.min_sqnr_db").type("12.5")
    job = console.start_job()

    assert job["inputs"]["model"] == digest((files / "dense.onnx").read_bytes())
    assert job["inputs"]["calibration"] == digest((files / "calib.npz").read_bytes())
    assert (job["config"]["precision"], job["config"]["tags"]) == ("int8", ["dense"])
    sqnr = console.service.get(f"/jobs/{job['id']}/report").json()["fidelity"]["outputs"]["y"]["sqnr_db"]
    assert console.rows("Budget") == [["SQNR", "at least 12.5 dB", f"{round(sqnr, 2):g} dB", "met"]]
    assert "The budget is met" in console.browser.text()
    assert console.run_command(console.copy_command(), files)["result"] == job["result"]
    check_result_can_be_had(console, job)

    console.browser.back()
    console.wait_for("The budget is met")
    console.browser.back()
    console.wait_for("dense.onnx · ")


def test_with_tokens(browser, tmp_path, files):
    (tmp_path / "tokens").write_text(TOKEN)
    with Service(tmp_path, "--token-file", tmp_path / "tokens") as service:
        service.http.headers["Authorization"] = f"Bearer {TOKEN}"
        console = Console(browser, service)
        console.expect_complaints("/v2 - .* 401")
        console.visit("/", "This service needs a token")
        browser.press(ESCAPE)
        console.click("Try again")
        browser.find("dialog[open]")
        browser.press("wrong" + ENTER)
        console.wait_for("did not accept")
        browser.press(f" {TOKEN} {ENTER}")

        choose_files(console, files)
        console.select("precision", "int8")
        command = console.copy_command()
        assert TOKEN not in command
        job = console.start_job()
        assert console.run_command(command, files)["result"] == job["result"]
        browser.reload()
        check_result_can_be_had(console, job)

        slow = submit_slow_job(service)
        service.freeze(slow)
        console.visit(f"/jobs/{slow}", "running")
        service.post(f"/jobs/{slow}/cancel")
        console.wait_for("The job was cancelled")

        console.click("Sign out")
        console.wait_for("This service needs a token")
        console.check()


def test_by_keyboard_alone(console, files):
    browser = console.browser
    console.visit("/", "New job")
    console.tab_to("Start the job")
    browser.press(ENTER)
    console.wait_for("A job needs a model")

    # The system's file dialog is out of WebDriver's reach, so this stands in for it.
    browser.run("""for (const input of document.querySelectorAll('[type=file]'))
        input.click = () => window.asked = input.name""")
    browser.press(SPACE)
    console.field(browser.run("return window.asked")).choose(files / "dense.onnx")
    console.tab_to("Precision")
    browser.press(DOWN * 2)
    console.tab_to("Start the job")
    browser.press(ENTER)
    job = console.job_shown()
    assert job["config"]["precision"] == "int8-dynamic"
    assert browser.focused().text == f"Job {job['id'][:8]}"

    console.tab_to("Download the model")
    browser.press(ENTER)
    assert digest(browser.downloaded("model.onnx")) == job["result"]["model"]
    console.tab_to("Name")
    browser.press("production" + ENTER)
    console.wait_for("It is version 1 of production")
    assert console.service.get("/names/production").json()["model"] == job["result"]["model"]


def test_a_folder_goes_as_a_tar(console, files):
    # More than a browser lists at once, and names that a plain tar header cannot hold.
    names = [f"feeds/{index:03}.npz" for index in range(120)] + [f"feeds/{'é' * 60}/{'x' * 120}.npz"]
    feeds = {name: npz(x=dense_inputs(1, seed)) for seed, name in enumerate(names)}
    for name, content in (feeds | {"feeds/.DS_Store": b"stray"}).items():
        (files / name).parent.mkdir(exist_ok=True)
        (files / name).write_bytes(content)
    onnx.save(dense_model(), files / "split.onnx", save_as_external_data=True, location="split.onnx.data")

    console.visit("/", "New job")
    model, data = console.browser.find_all(".picker")[:2]
    model.drop(files / "split.onnx", files / "split.onnx.data")
    console.wait_for("2 files")
    data.drop(files / "feeds")
    console.wait_for("121 files")
    console.select("precision", "int8")
    command = console.copy_command()
    job = console.start_job()
    assert members_of(console.service, job["inputs"]["calibration"]) == feeds
    assert console.run_command(command, files)["result"] == job["result"]

    console.click("New job")
    console.field("calibration-folder").choose(files / "feeds")
    assert console.start_job()["inputs"] == job["inputs"]


def test_photos_are_prepared_by_a_preprocessor_config_or_by_the_fields(console, files, rng):
    weights = {"w": rng.standard_normal((8, 3, 3, 3), np.float32)}
    ports = {"x": ("float32", ["n", 3, 8, 8])}, {"y": ("float32", ["n", 8, 6, 6])}
    onnx.save(make_model([helper.make_node("Conv", ["x", "w"], ["y"])], *ports, weights), files / "conv.onnx")
    (files / "photos").mkdir()
    for index in range(8):
        Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).save(files / "photos" / f"{index}.png")
    processor = {"do_resize": True, "size": {"height": 8, "width": 8}, "do_normalize": True}
    processor |= {"image_mean": [0.25] * 3, "image_std": [0.5] * 3}
    (files / "photos" / "preprocessor_config.json").write_text(json.dumps(processor), encoding="utf-8-sig")

    console.visit("/", "New job")
    console.field("model").choose(files / "conv.onnx")
    console.field("calibration-folder").choose(files / "photos")
    console.wait_for("Photos are prepared as")
    console.select("precision", "int8")
    assert console.config()["preprocess"] == processor
    by_file = console.start_job()

    console.click("New job")
    console.click("Forget that file")
    console.click("Preparing photos")
    for key, text in ("resize", "8x8"), ("mean", "0.25, 0.25, 0.25"), ("std", "0.5"):
        console.field(f"preprocess.{key}").type(text)
    assert console.config()["preprocess"] == {"resize": [8, 8], "mean": [0.25] * 3, "std": 0.5}
    assert console.start_job()["result"] == by_file["result"]


def test_the_fields_and_the_json_are_one_config(console):
    console.visit("/", "New job")
    offered = console.browser.run("return [...arguments[0]].map((o) => o.value)", console.field("precision"))
    assert offered == OPENAPI["components"]["schemas"]["Precision"]["enum"]

    console.click("The config as JSON")
    console.field("config").type('{"precision": "w4", "group_size": 64, "budget": {"max_kl": 0.1}')
    console.wait_for("The config is not JSON")
    assert console.field("precision")["disabled"]
    console.browser.press("}")
    assert (console.field("precision")["value"], console.field("budget.max_kl")["value"]) == ("w4", "0.1")

    console.field("budget.max_kl").type("")
    console.field("tags").type("a b, c")
    assert console.config() == {"precision": "w4", "group_size": 64, "tags": ["a b", "c"]}


def test_hostile_names_stay_text(console, files):
    node = helper.make_node("MatMul", ["x", "w"], [MARKUP], name=MARKUP)
    weights = {"w": np.random.default_rng(0).standard_normal((64, 32), np.float32)}
    model = make_model([node], {"x": ("float32", ["n", 64])}, {MARKUP: ("float32", ["n", 32])}, weights)
    onnx.save(model, files / f"{AWKWARD}{MARKUP}.onnx")
    browser = console.browser

    def assert_is_text():
        console.wait_for(MARKUP)
        assert browser.find_all("main img") == []

    choose_files(console, files)
    console.field("model").choose(files / f"{AWKWARD}{MARKUP}.onnx")
    assert_is_text()
    console.select("precision", "int8")
    command = console.copy_command()
    job = console.start_job()
    assert job["config"]["tags"] == [AWKWARD + MARKUP]
    assert console.rows("Outputs")[0][0] == MARKUP
    again = console.run_command(command, files)
    assert (again["inputs"], again["config"]) == (job["inputs"], job["config"])

    console.click(AWKWARD + MARKUP)
    assert len(console.rows("Jobs")) == 2
    assert_is_text()
    console.visit(f"/compare?jobs={job['id']},{again['id']}", "Comparison")
    assert_is_text()

    console.click("New job")
    console.click("The config as JSON")
    console.field("config").type(json.dumps({MARKUP: 1}))
    console.click("Start the job")
    console.expect_complaints("/quantize - .* 422")
    assert MARKUP in browser.find("[role=alert] .bad").text
    assert_is_text()


def test_an_upload_shows_its_progress_and_can_be_cancelled_or_refused(console, files):
    np.savez(files / "calib.npz", x=dense_inputs(40_000))
    choose_files(console, files)
    with console.browser.slow_uploads():
        console.click("Start the job")
        until(lambda: 0 < console.browser.find("progress")["value"] < 1)
        console.wait_for(" of 10.3\xa0MB")
        console.click("Cancel the upload")
        console.wait_for("The upload was cancelled")
    assert console.browser.focused().text == "Start the job"
    assert console.service.ids("/jobs") == []

    console.service.stop()
    console.expect_complaints("/(quantize|v2) - .*(net::ERR_|413)")
    console.click("Start the job")
    console.wait_for("The upload broke off")
    console.wait_for("The service is not answering")

    # This refusal comes while the browser is still sending.
    console.service.start("--listen", console.service.address, "--max-upload", "1MiB")
    console.click("Start the job")
    console.wait_for("--max-upload")


def test_a_job_is_followed_through_a_restart_and_can_be_cancelled(console):
    service = console.service
    job = submit_slow_job(service)
    service.freeze(job)
    console.visit(f"/jobs/{job}", "running")
    assert console.browser.find("progress")["value"] == service.job(job)["progress"]

    console.expect_complaints("/events - .*(net::ERR_|503)")
    service.stop()
    console.wait_for("The service is not answering")
    service.start("--listen", service.address, "--workers", "0")
    until(lambda: "not answering" not in console.browser.text())
    console.wait_for("Waiting for a worker")

    console.click("Cancel the job")
    console.wait_for("The job was cancelled")
    assert service.job(job)["state"] == "cancelled"


def test_a_hidden_tab_lets_go_of_its_connection_and_catches_up(console):
    service, browser = console.service, console.browser
    job = submit_slow_job(service)
    service.freeze(job)
    console.visit(f"/jobs/{job}", "running")
    until(lambda: any(url.endswith("/events") for url in browser.requests()))
    browser.new_tab()
    until(lambda: f"path=/jobs/{job}/events" in service.log())  # A request is logged once it has ended.
    service.post(f"/jobs/{job}/cancel")
    browser.switch_to(browser.home)
    console.wait_for("The job was cancelled")


def test_a_failed_job_gives_its_cause(console):
    service = console.service
    missed = finished(service, "failed", precision="int8", budget={"min_sqnr_db": 150, "min_cosine": 0.5})
    console.visit(f"/jobs/{missed['id']}", missed["error"]["detail"])
    assert {row[0]: row[3] for row in console.rows("Budget")} == {"SQNR": "missed", "Cosine": "met"}
    assert console.control("Download the model")

    service.stop()
    service.start("--listen", service.address, "--job-time", "1ms")
    late = service.finish(submit_slow_job(service), "failed")
    console.visit(f"/jobs/{late['id']}", late["error"]["detail"])
    assert "Download" not in console.browser.text()

    console.expect_complaints("/jobs/absent - .* 404")
    console.visit("/jobs/absent", service.get("/jobs/absent", 404).json()["detail"])
    console.visit("/absent", "No such page")


def test_browsing(browser, tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        model = service.upload(dense_model())
        orders = [
            {"model": model, "config": {"tags": ["even" if index % 2 == 0 else "odd & c"]}} for index in range(27)
        ]
        jobs = [service.post("/quantize", 202, json=order).json()["id"] for order in orders][::-1]
        console = Console(browser, service)

        def wait_for_jobs(ids):
            script = "return [...document.querySelectorAll('tbody code')].map((code) => code.textContent)"
            until(lambda: browser.run(script) == [job[:8] for job in ids])

        console.visit("/jobs", "queued")
        wait_for_jobs(jobs[:25])
        service.post(f"/jobs/{jobs[1]}/cancel")
        browser.find("tbody .badge.cancelled")
        console.click("Older")
        wait_for_jobs(jobs[25:])
        console.click("odd & c")
        wait_for_jobs(jobs[1::2])
        console.select("state", "queued")
        console.click("Filter")
        wait_for_jobs(jobs[3::2])
        browser.reload()
        wait_for_jobs(jobs[3::2])
        assert (console.field("state")["value"], console.field("tag")["value"]) == ("queued", "odd & c")
        browser.back()
        wait_for_jobs(jobs[1::2])
        console.check()


def test_comparing_and_rolling_back(console):
    service = console.service
    old = finished(service, precision="int8", name="net")
    new = finished(service, precision="fp16", name="net", calibrator="minmax")
    console.visit("/jobs", "succeeded")
    for box in console.browser.find_all("tbody input"):
        box.click()
    console.click("Compare 2 jobs")
    rows = {label: cells for label, *cells in console.rows("Comparison")}
    reports = [service.get(f"/jobs/{job['id']}/report").json() for job in (new, old)]
    assert rows["Precision"] == ["fp16", "int8"]
    assert rows["SQNR"] == [f"{round(report['fidelity']['outputs']['y']['sqnr_db'], 2):g} dB" for report in reports]
    assert rows["calibrator"] == ['"minmax"', '"auto"']
    assert "target" not in rows

    console.click("Names")
    assert console.rows("Names") == [["net", "2", new["result"]["model"][:8]]]
    console.click("net")
    console.click("Restore")
    console.wait_for(old["result"]["model"])
    assert service.get("/names/net").json()["version"] == 3


def test_every_page_fits_a_phone_in_light_and_dark(console):
    name = "n" * 128
    job = finished(console.service, precision="int8", name=name, tags=["t" * 200], budget={"min_cosine": 0.5})["id"]
    pages = {
        "/": "Accuracy budget",
        f"/jobs/{job}": "The budget is met",
        "/jobs": "Filter",
        f"/jobs/{job}/report": "Back to the job",
        f"/compare?jobs={job},{job}": "Comparison",
        "/names": "Version",
        f"/names/{name}": "Served at",
    }
    browser = console.browser
    browser.emulate(width=360)
    for address, text in pages.items():
        console.visit(address, text)
        browser.run("document.querySelectorAll('details').forEach((fold) => fold.open = true)")
        assert not browser.overflows(), address

    for scheme, is_dark in ("light", False), ("dark", True):
        browser.emulate(scheme=scheme)
        background = browser.run("return getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", background)[0]) < 128) == is_dark
