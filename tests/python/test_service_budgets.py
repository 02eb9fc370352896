"""Budgets through the service: a job that misses one fails, and still has its model and report."""

import signal

import pytest

from budgeting import planted
from service import Service, assert_problem, digest, form, npz

BUDGET = {"min_sqnr_db": 26}


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path) as started:
        yield started


@pytest.fixture
def inputs():
    model, data, _ = planted([0, 30, 0])
    return model, npz(**data)


def test_a_missed_budget_fails_the_job_and_keeps_its_result(service, inputs):
    served = service.upload(inputs[0], "net")
    job = service.finish(service.submit(*inputs, precision="int8", budget=BUDGET, name="net"), "failed")
    path = f"/jobs/{job['id']}"
    report = service.get(f"{path}/report").json()
    assert (job["error"]["code"], job["attempts"], job["progress"]) == ("budget_not_met", 1, 1)
    assert (
        f"min_sqnr_db is 26, the result has {report['budget']['values']['min_sqnr_db']:.4g}" in job["error"]["detail"]
    )
    assert report["budget"]["met"] is False
    assert job["result"] == {"model": digest(service.get(f"{path}/model").content), "version": None}
    assert service.ids("/jobs?state=failed") == [job["id"]]

    service.stop(signal.SIGKILL)
    service.start()
    assert service.job(job["id"]) == job
    assert service.get(f"{path}/report").json() == report
    assert digest(service.get(f"{path}/model").content) == job["result"]["model"]
    assert [version["model"] for version in service.get("/names/net").json()["versions"]] == [served]

    assert service.put("/names/net", json={"model": job["result"]["model"]}).json()["version"] == 2
    service.get("/v2/models/net/ready")


def test_a_search_that_meets_its_budget_moves_the_name_and_can_be_replayed(service, inputs):
    settings = {"optimize": "size", "time_limit_s": 600, "skip": ["smoothing"]}
    job = service.finish(service.submit(*inputs, budget=BUDGET, name="net", **settings))
    report = service.get(f"/jobs/{job['id']}/report").json()
    assert (job["error"], job["result"]["version"], report["budget"]["met"]) == (None, 1, True)
    assert len(report["search"]["trials"]) > 1
    assert (
        service.finish(service.submit(*inputs, plan=report["plan"], name="net", **settings))["result"] == job["result"]
    )


@pytest.mark.parametrize(
    ("config", "has_data", "code", "cause"),
    [
        ({"budget": BUDGET}, False, "data_required", "a budget needs data"),
        ({"budget": {"max_accuracy_drop": 0.01}}, True, "data_required", "'labels'"),
        ({"budget": {"outputs": ["absent"]}}, True, "invalid_config", "no output 'absent'"),
        ({"plan": {"version": 1, "layers": [{"name": "fc", "precision": "w8"}]}}, True, "invalid_config", "another"),
    ],
)
def test_what_cannot_work_is_refused_at_submission(service, inputs, config, has_data, code, cause):
    model, data = inputs
    assert_problem(service.post("/quantize", 422, files=form(model, data if has_data else None, config)), code, cause)
    assert service.files() == []
