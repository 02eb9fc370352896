"""The report as a page: it shows the JSON's figures, keeps names as text, and survives any JSON."""

import base64
import copy
import hashlib
import json
import math
import re
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from budgeting import classifier, job, planted
from quantizing import residual_network, run_job
from service import Service, assert_problem, npz
from support import needs_services, quantd

HOSTILE = "</title></style></svg><script>alert(1)</script><img src=x onerror='alert(1)'>\"&amp;%s%n]]><!--"
TAGS = """html head meta title style body header main section div h1 h2 h3 p b bdi code small span ul li dl dt dd
    details summary table thead tbody tr th td figure svg circle path rect line text"""


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def number_in(text):
    return float(re.search(r"-?\d[\d,]*\.?\d*(e[-+]\d+)?", text)[0].replace(",", ""))


def place_of(element, attribute):
    return float(element.get(attribute).removesuffix("%"))


def error_percent(sqnr_db):
    return 100 * 10 ** (-sqnr_db / 20)


class Page:
    """Checks what must hold of every page. XML's parser forgives nothing, unlike HTML's."""

    def __init__(self, html):
        self.root = ElementTree.fromstring(html)
        for element in self.root.iter():
            assert element.tag in TAGS.split()
            for name, value in element.items():
                assert not re.fullmatch("on.*|href|src|style", name)
                if re.fullmatch("[xy][12]?|width|height", name) and value.endswith("%"):
                    assert 0 <= place_of(element, name) <= 100
        assert not re.search(r"\b(nan|inf)\b|\(null\)", text_of(self.root.find("body")))
        style = self.root.find("head/style").text
        assert "url(" not in style
        self.policy = self.root.find("head/meta[@http-equiv='Content-Security-Policy']").get("content")
        digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        assert self.policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
        self.headline = text_of(self.root.find("body/main/section/h2"))

    def __getitem__(self, identity):
        return self.root.find(f".//*[@id='{identity}']")

    def text(self, identity):
        return text_of(self[identity])

    def rows(self, identity):
        return [[text_of(cell) for cell in row] for row in self[identity].find("tbody")]

    def cards(self):
        """Each one's headline, and its figures for the source and the result."""
        cards = self["comparison"].findall(".//*[@class='card']")
        return [[text_of(each) for each in (card.find("p"), *card.iter("dd"))] for card in cards]

    def columns(self):
        return [rect for rect in self["layers"].iter("rect") if rect.get("class") in ("column", "worst")]


def convert(folder, report, status=0):
    (folder / "given.json").write_text(json.dumps(report))
    return quantd("report", folder / "given.json", "-o", folder / "page.html", status=status)


def render(folder, report):
    convert(folder, report)
    return Page((folder / "page.html").read_bytes())


def with_layers(report, count):
    """Every seventh is kept, and the errors of the others are all different."""
    decibels = 25 + 30 * np.random.default_rng(0).random(count)
    layers = [
        {"name": f"/block.{i}/mlp/MatMul", "op": "MatMul", "precision": "int8", "sqnr_db": db, "reason": "the config"}
        | ({"precision": "keep", "sqnr_db": 200} if i % 7 == 6 else {})
        for i, db in enumerate(decibels)
    ]
    return report | {"layers": layers}


def with_hostile_names(value, key=None):
    """Every string, and the keys that a model or a config chooses."""
    if isinstance(value, dict):
        is_free = key in ("outputs", "layers", "config")
        return {(HOSTILE + k if is_free else k): with_hostile_names(each, k) for k, each in value.items()}
    if isinstance(value, list):
        return [with_hostile_names(each) for each in value]
    return HOSTILE if isinstance(value, str) else value


@pytest.fixture(scope="module")
def search_report(tmp_path_factory):
    budget = {"max_kl": 0.002, "min_sqnr_db": 20}
    return job(tmp_path_factory.mktemp("search"), *classifier((0, 30, 3, 0, 10, 5)), budget=budget).report


@pytest.fixture
def report(search_report):
    return copy.deepcopy(search_report)


def test_the_figures_are_those_of_the_report(tmp_path, report):
    page = render(tmp_path, report)
    ((name, figures),) = report["fidelity"]["outputs"].items()
    assert page.headline == "Budget met"
    assert "64 samples of the validation data, held out" in page.text("verdict")
    assert "defaults" not in page.text("verdict")
    for row, key in zip(page.rows("budget"), ["min_sqnr_db", "max_kl"], strict=True):
        limit, value = report["budget"]["limits"][key], report["budget"]["values"][key]
        assert row[1].startswith("at least" if key.startswith("min") else "at most")
        assert [number_in(cell) for cell in row[1:3]] == pytest.approx([limit, value], rel=0.005)
        assert number_in(row[3].removeprefix("Met with")) == pytest.approx(abs(value - limit), rel=0.05)

    size, speed, fidelity = page.cards()
    source, result = report["size"]["source_bytes"], report["size"]["result_bytes"]
    assert size == [f"{source / result:.1f} times smaller", f"{source / 1000:.1f} kB", f"{result / 1000:.1f} kB"]
    assert [number_in(cell) for cell in speed[1:]] == pytest.approx(list(report["latency_ms"].values()), rel=0.005)
    assert number_in(fidelity[0]) == pytest.approx(error_percent(figures["sqnr_db"]), rel=0.005)
    assert " ".join(report["measured_on"]["cpu"].split()) in page.text("comparison")
    ((shown_name, *shown),) = page.rows("outputs")
    expected = [figures["sqnr_db"], figures["cosine"], 100 * figures["top1_agreement"], figures["kl"]]
    assert (shown_name, [number_in(cell) for cell in shown]) == (name, pytest.approx(expected, rel=0.005))

    for number, (row, layer) in enumerate(zip(page.rows("every-layer"), report["layers"], strict=True), 1):
        assert row[:3] == [f"{number} {layer['name']} {layer['reason']}", layer["op"], layer["precision"]]
        assert row[4] == ("exact" if layer["sqnr_db"] == 200 else f"{layer['sqnr_db']:.1f} dB")
    assert all(report["inputs"][role] in page.text("origin") for role in report["inputs"])


def test_the_plans_lie_where_their_figures_put_them(tmp_path, report):
    trials = report["search"]["trials"]
    for kl, latency_ms, weight_bytes in [(0.0002, 0.5, 200_000), (0.01, 0.1, 90_000)]:
        more = {"latency_ms": latency_ms, "weight_bytes": weight_bytes, "accepted": kl < 0.002}
        trials.insert(1, trials[0] | more | {"values": {"max_kl": kl, "min_sqnr_db": 40}})
    page = render(tmp_path, report)
    precisions = [layer["precision"] for layer in report["layers"]]
    (chosen,) = [index for index, row in enumerate(page.rows("trials")) if row[0].endswith("Chosen")]
    assert trials[chosen]["layers"] == {each: precisions.count(each) for each in precisions}

    errors = [trial["values"]["max_kl"] for trial in trials] + [0.002]
    for chart, cost in zip(page["search"].iter("figure"), ["latency_ms", "weight_bytes"], strict=True):
        points = sorted(chart.findall(".//svg[@class='point']"), key=lambda point: int(text_of(point)))
        tops = [place_of(point, "y") for point in points] + [place_of(chart.find(".//line[@class='rule']"), "y1")]
        lefts = [place_of(point, "x") for point in points]
        assert max(np.corrcoef(-np.array(tops), each)[0, 1] for each in (errors, np.log(errors))) > 0.99999
        assert np.corrcoef(lefts, [trial[cost] for trial in trials])[0, 1] > 0.99999
        assert [point[0].get("class") == "disc" for point in points].index(True) == chosen


def test_a_search_in_which_nothing_passed_marks_no_plan(tmp_path, report):
    for trial in report["search"]["trials"]:
        trial["accepted"] = False
    page = render(tmp_path, report)
    assert "None passed" in page.text("search")
    assert page["search"].find(".//*[@class='disc']") is None


@pytest.mark.parametrize("count", [1, 3, 151, 300, 3000])
def test_the_chart_of_layers_hides_no_peak(tmp_path, report, count):
    report = with_layers(report, count)
    page = render(tmp_path, report)
    ranked = sorted(report["layers"], key=lambda layer: layer["sqnr_db"])
    assert [row[0].split()[1] for row in page.rows("worst")] == [layer["name"] for layer in ranked[:5]]
    assert len(page.rows("every-layer")) == count

    errors = [error_percent(layer["sqnr_db"]) * (layer["precision"] != "keep") for layer in report["layers"]]
    width = math.ceil(count / 150)
    peaks = [peak for at in range(0, count, width) if (peak := max(errors[at : at + width]))]
    heights = np.array([place_of(column, "height") for column in page.columns()])
    assert heights / heights.max() == pytest.approx(np.array(peaks) / max(peaks), abs=0.001)
    strips = page["layers"].findall(".//svg[@class='strip']")
    runs = [len(strip.findall("rect[@class='run']")) for strip in strips]
    assert runs == [math.ceil(count / 7), count // 7][: 1 + (count >= 7)]


def test_a_missed_budget_has_its_page_its_gap_and_its_cure(tmp_path):
    model, data, _ = planted([0, 30, 0])
    options = ("--report", tmp_path / "report.HTML")
    result = job(tmp_path, model, data, met=False, options=options, precision="int8", budget={"min_sqnr_db": 26})
    page = Page((tmp_path / "report.HTML").read_bytes())
    gap = 26 - result.report["budget"]["values"]["min_sqnr_db"]
    assert page.headline == "Budget not met"
    assert number_in(page.rows("budget")[0][3].removeprefix("Missed by")) == pytest.approx(gap, rel=0.05)
    assert "loosen the budget" in page.text("verdict")
    assert "of the calibration data, held out" in page.text("verdict")
    assert page["search"] is None


def test_rounding_never_hides_a_miss(tmp_path, report):
    report["budget"] |= {"met": False, "values": {"min_sqnr_db": 19.9996, "max_kl": None}}
    rows = render(tmp_path, report).rows("budget")
    assert [row[2:] for row in rows] == [["19.9996 dB", "Missed by 0.00040 dB"], ["\u2013", "Missed: no finite figure"]]


def test_without_data_nothing_is_claimed(tmp_path):
    run_job(tmp_path, residual_network()[0], options=("--report", tmp_path / "report.html"))
    page = Page((tmp_path / "report.html").read_bytes())
    (warning,) = json.loads((tmp_path / "report.json").read_text())["warnings"]
    assert page.headline == "Accuracy not measured"
    assert [card[0] for card in page.cards()[1:]] == ["not measured"] * 2
    assert warning in page.text("warnings")
    assert not page.columns()
    assert "w8 5 layers" in page.text("layers")


def test_the_verdict_is_no_better_than_its_evidence(tmp_path, report):
    (figures,) = report["fidelity"]["outputs"].values()
    del report["config"]["budget"]
    assert "defaults" in render(tmp_path, report).text("verdict")
    assert render(tmp_path, report | {"budget": None}).headline == "Measured, with no budget to meet"
    report["fidelity"]["held_out"] = False
    assert render(tmp_path, report).headline == "Budget met, but not on held-out data"

    report["fidelity"]["outputs"] = {"first": figures, "broken": dict.fromkeys(figures), "last": figures}
    report["layers"][0]["sqnr_db"] = None
    page = render(tmp_path, report | {"budget": None})
    assert page.headline == "An output could not be compared"
    assert "broken has NaN or Inf" in page.text("verdict")
    assert "no figure for 1 layer" in page.text("layers")


def test_names_stay_text(tmp_path, report):
    report = with_hostile_names(report | {"warnings": [""]})
    report["config"]["name"] = HOSTILE
    report["layers"][0]["name"] = "bell\a\nnaïve"
    page = render(tmp_path, report)
    assert page.root.find("head/title").text.startswith(HOSTILE)
    assert [name.text for name in page["every-layer"].iter("code")][:2] == [r"bell\x07\x0anaïve", HOSTILE]
    assert text_of(page.columns()[-1]) == HOSTILE
    for section in ("verdict", "warnings", "comparison", "layers", "search", "origin"):
        assert HOSTILE in page.text(section)


def test_a_report_with_only_the_oldest_members_has_a_page(tmp_path, report):
    oldest = {key: report[key] for key in ("size", "latency_ms", "measured_on", "fidelity", "layers", "warnings")}
    assert len(render(tmp_path, oldest).rows("every-layer")) == len(report["layers"])


def damaged(value, random):
    if random.random() < 0.06:
        oddities = [None, True, "", [], {}, [[1]], 0, -1, 5e-324, 1e-14, 9e14, -9e14, 1e308, -1e308, 2**63 - 1]
        return oddities[random.integers(len(oddities))]
    if isinstance(value, dict):
        return {key: damaged(each, random) for key, each in value.items() if random.random() > 0.02}
    return [damaged(each, random) for each in value] if isinstance(value, list) else value


def test_damaged_reports_render(tmp_path, report, rng):
    for _ in range(60):
        odd = {key: damaged(value, rng) for key, value in report.items()}
        # The next test damages what must be there.
        for key, member in (("fidelity", "outputs"), ("budget", "met")):
            if not isinstance(odd[key], dict) or type(odd[key].get(member)) is not type(report[key][member]):
                odd[key] = None
        odd |= {key: report[key] for key in ("size", "layers") if type(odd[key]) is not type(report[key])}
        render(tmp_path, odd | {"version": 1})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size": None}, "'size' is missing or malformed"),
        ({"layers": {}}, "'layers' is missing or malformed"),
        ({"fidelity": 3}, "'fidelity' is missing or malformed"),
        ({"budget": {"met": "no"}}, "'budget' is missing or malformed"),
        ({"version": 2}, "use a newer quantd"),
        ({"version": math.nan}, "not valid JSON"),
    ],
)
def test_what_is_no_report_is_refused_and_replaces_nothing(tmp_path, report, change, cause):
    (tmp_path / "page.html").write_text("earlier")
    assert cause in convert(tmp_path, report | change, status=1).stderr
    assert (tmp_path / "page.html").read_text() == "earlier"


def test_a_page_replaces_no_input_and_no_result(tmp_path, report):
    convert(tmp_path, report)
    given, page = tmp_path / "given.json", tmp_path / "page.html"
    assert "would replace the input" in quantd("report", given, "-o", given, status=1).stderr
    onnx.save(residual_network()[0], tmp_path / "m.onnx", save_as_external_data=True, location="weights.html")
    for output, path, cause in [
        (page, page, "cannot both be"),
        (tmp_path / "out.onnx", tmp_path / "weights.html", "weights.html"),
        (tmp_path / "out.onnx", tmp_path / "absent" / "r.html", "absent"),
    ]:
        assert cause in quantd("quantize", tmp_path / "m.onnx", "-o", output, "--report", path, status=1).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_the_service_and_the_command_line_give_the_same_page(tmp_path):
    model, data, _ = planted([0, 30, 0])
    with Service(tmp_path) as service:
        options = ("--server", service.url, "--report", tmp_path / "remote.html")
        config = {"precision": "int8", "budget": {"min_sqnr_db": 26}}
        report = job(tmp_path, model, data, met=False, options=options, **config).report
        answer = service.get(f"/jobs/{service.ids('/jobs')[0]}/report.html")
    page = render(tmp_path, report)
    assert answer.content == (tmp_path / "remote.html").read_bytes() == (tmp_path / "page.html").read_bytes()
    assert answer.headers["Content-Security-Policy"] == f"{page.policy}; frame-ancestors 'self'"
    assert page.headline == "Budget not met"


def test_a_job_with_no_result_has_no_page(tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        queued = service.submit(residual_network()[0])
        assert_problem(service.get(f"/jobs/{queued}/report.html", 409), "conflict", "no result")
        service.get("/jobs/none/report.html", 404)


@needs_services
def test_in_a_browser(tmp_path, report, browser):
    def show(url):
        browser.emulate()
        browser.open(url)
        colours = set()
        for width, scheme in [(1200, "light"), (720, "light"), (360, "dark")]:
            browser.emulate(width=width, scheme=scheme)
            assert not browser.overflows()
            colours.add(browser.run("return getComputedStyle(document.body).backgroundColor"))
        assert len(colours) == 2  # So the policy lets the style sheet in.
        assert browser.complaints() == []
        assert browser.requests() == [url]

    report = with_layers(with_hostile_names(report), 300)
    report["layers"][0] |= {"name": HOSTILE + "x" * 300, "sqnr_db": 3}
    render(tmp_path, report)
    show((tmp_path / "page.html").as_uri())
    assert HOSTILE in browser.text()
    assert browser.find_all("script, img") == []

    model, data, _ = planted([0])
    with Service(tmp_path) as service:
        ended = service.finish(service.submit(model, npz(**data)))
        show(f"{service.url}/jobs/{ended['id']}/report.html")
    assert browser.find("#verdict h2").text == "Budget met"
