"""Job processes: cancels, crashes and restarts."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from service import PATIENCE_S, Service, dense_model, is_alive, submit_slow_job, until


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path) as started:
        yield started


def scratch(service):
    return list(service.data.glob("scratch/*"))


def test_cancel_ends_the_process_and_frees_the_worker(service):
    slow = submit_slow_job(service)
    pid = service.freeze(slow)
    queued = service.submit(dense_model())
    assert service.job(queued)["state"] == "queued"

    assert service.post(f"/jobs/{slow}/cancel").json()["state"] == "cancelled"
    service.finish(queued)
    assert not is_alive(pid)
    assert service.finish(slow, "cancelled")["result"] is None
    until(lambda: not scratch(service))


def test_a_job_gives_way_and_holds_nothing_of_the_service(service):
    pid = service.freeze(submit_slow_job(service))
    niceness = os.getpriority(os.PRIO_PROCESS, service.process.pid)
    assert os.getpriority(os.PRIO_PROCESS, pid) == min(niceness + 10, 19)
    held = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir() if int(link.name) > 3]
    assert [path for path in held if not path.startswith(str(service.data / "blobs"))] == []


def test_progress_is_reported_and_never_goes_back(service):
    job = submit_slow_job(service)
    seen = []
    until(lambda: seen.append(service.job(job)) or seen[-1]["finished_at"])
    fractions = [state["progress"] for state in seen]
    assert fractions == sorted(fractions)
    assert any(0 < fraction < 1 for fraction in fractions)
    assert "analyse" in {state["stage"] for state in seen}
    assert seen[-1]["state"] == "succeeded"


def test_a_killed_job_is_tried_again(service):
    job = submit_slow_job(service)
    os.kill(service.freeze(job), signal.SIGKILL)
    assert service.finish(job)["attempts"] == 2


def test_a_job_that_keeps_crashing_fails_alone(tmp_path):
    with Service(tmp_path, "--workers", "2") as service:
        bystander = submit_slow_job(service)
        bystander_pid = service.freeze(bystander)
        doomed = submit_slow_job(service)
        for start in 1, 2, 3:
            os.kill(service.job_process(doomed, start), signal.SIGKILL)
        job = service.finish(doomed, "failed")
        assert (job["attempts"], job["error"]["code"]) == (3, "worker_crashed")
        assert "signal 9" in job["error"]["detail"]

        os.kill(bystander_pid, signal.SIGCONT)
        assert service.finish(bystander)["attempts"] == 1
        until(lambda: not scratch(service))


@pytest.mark.parametrize(("number", "attempts"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGKILL, 2)])
def test_everything_goes_on_after_a_restart(service, number, attempts):
    done = service.finish(service.submit(dense_model(), name="net"))
    result = service.get(f"/jobs/{done['id']}/model").content
    running = submit_slow_job(service)
    pid = service.freeze(running)
    queued = service.submit(dense_model(1))

    service.stop(number)
    until(lambda: not is_alive(pid))
    service.start("--listen", service.address)
    assert service.job(done["id"]) == done
    assert service.get("/models/net/file").content == result
    assert service.finish(running)["attempts"] == attempts
    assert service.finish(queued)["attempts"] == 1
    until(lambda: not scratch(service))


def test_a_signal_to_the_whole_group_costs_no_attempt(service):
    job = submit_slow_job(service)
    pid = service.freeze(job)
    os.kill(pid, signal.SIGTERM)
    os.kill(pid, signal.SIGCONT)
    service.stop()
    service.start()
    assert service.finish(job)["attempts"] == 1


def test_a_job_that_keeps_taking_the_service_down_is_given_up(service):
    job = submit_slow_job(service)
    for start in 1, 2, 3:
        pid = service.job_process(job, start)
        service.stop(signal.SIGKILL)
        until(lambda pid=pid: not is_alive(pid))
        service.start()
    assert service.finish(job, "failed")["error"]["code"] == "worker_crashed"


def test_a_job_whose_input_is_gone_fails_at_once(tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        job = service.submit(dense_model())
        service.stop()
        next(service.data.glob("blobs/models/*")).unlink()
        service.start()
        failed = service.finish(job, "failed")
        assert (failed["attempts"], failed["error"]["code"]) == (1, "damaged")
        service.finish(service.submit(dense_model()))


def test_a_stop_answers_those_who_wait(tmp_path):
    with Service(tmp_path, "--workers", "0") as service, ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(service.finish, service.submit(dense_model()), "queued")
        time.sleep(0.5)
        service.stop()
        assert waiter.result(PATIENCE_S / 2)["attempts"] == 0
