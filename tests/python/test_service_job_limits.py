"""The limits on a job: its memory, its time and its trips."""

import contextlib
import os
import signal

import numpy as np

from excess import COUNTER, parse, product_model
from service import Service, dense_inputs, dense_model, is_alive, npz

ENDLESS_DATA = npz(trips=np.array(2**62), x=np.array(1, np.float32))


def assert_fails_once(service, job_id, code, *words):
    job = service.finish(job_id, "failed")
    assert (job["error"]["code"], job["attempts"]) == (code, 1), job
    for word in words:
        assert word in job["error"]["detail"], job


def test_a_job_is_held_to_its_memory(tmp_path):
    greedy = parse("""greedy (float[batch, 1] x) => (float[batch, 1] y) {
        size = Constant<value_ints = [1, 268435456]>() wide = Expand(x, size) y = ReduceMax<axes = [1]>(wide)
    }""")
    with Service(tmp_path, "--job-memory", "12MiB") as service:
        for model, width in (greedy, 1), (product_model(16), 512):
            job = service.submit(model, npz(x=np.ones((4, width), np.float32)), precision="int8")
            assert_fails_once(service, job, "out_of_memory", "--job-memory is 12MiB", "in use")
        service.finish(service.submit(dense_model(), npz(x=dense_inputs()), precision="int8"))


def test_a_job_is_ended_from_outside_when_its_time_is_up(tmp_path):
    with Service(tmp_path, "--job-time", "1s", "--max-loop-trips", "0") as service:
        job = service.submit(COUNTER, ENDLESS_DATA, precision="keep")
        process = service.job_process(job)
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGSTOP)
        assert_fails_once(service, job, "time_limit", "--job-time allows (1s)")
        assert not is_alive(process)
        assert len(service.files()) == 2


def test_a_job_is_held_to_the_trips(tmp_path):
    with Service(tmp_path, "--max-loop-trips", "1000") as service:
        job = service.submit(COUNTER, ENDLESS_DATA, precision="keep")
        assert_fails_once(service, job, "time_limit", "Loop", "--max-loop-trips allows (1000)")
