"""Two front ends and three workers on real servers, while workers and servers fail.

Each disturbance meets a slow job whose process is held in mid-run, and nine small ones that run freely. The test waits
for what each step must cause, so only the leases depend on time."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import probe
from service import Service, dense_inputs, dense_model, digest, is_alive, npz, submit_slow_job, until
from support import needs_services

pytestmark = needs_services

LEASE_S = 4
LEASE = ("--lease", f"{LEASE_S}s")
SMALL_JOBS_IN_A_WAVE = 9

# The database itself notes each time that a job ends, or is written to after its end.
AUDIT = """
CREATE TABLE endings (job TEXT);
CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NULL; END';
CREATE TRIGGER audit AFTER UPDATE ON jobs FOR EACH ROW
    WHEN (NEW.finished_at IS NOT NULL OR OLD.finished_at IS NOT NULL) EXECUTE FUNCTION note_ending();
"""


def submit_small_job(service, seed):
    return service.submit(dense_model(seed), npz(x=dense_inputs()), precision="int8")


class Chaos:
    def __init__(self, cluster):
        self.cluster = cluster
        self.fronts = [cluster.front_end(*LEASE) for _ in range(2)]
        for _ in range(3):
            cluster.worker(*LEASE)
        cluster.sql(AUDIT)
        self.slow_jobs, self.small_jobs = [], []

    def begin_wave(self):
        job = submit_slow_job(self.fronts[len(self.slow_jobs) % 2])
        self.slow_jobs.append(job)
        worker, pid = self.cluster.hold(job)
        for _ in range(SMALL_JOBS_IN_A_WAVE):
            seed = len(self.small_jobs)
            self.small_jobs.append(submit_small_job(self.fronts[seed % 2], seed))
        assert self.fronts[0].job(job)["state"] == "running"
        return job, worker, pid

    def await_readiness(self, status):
        for member in self.cluster.members:
            if member.process.returncode is None:
                until(lambda member=member: probe(member, "/readyz") == status)
                assert probe(member, "/healthz") == 200

    def kill_a_worker(self):
        """Gives the job, whose lease runs out during the next wave."""
        job, worker, pid = self.begin_wave()
        worker.stop(signal.SIGKILL)
        until(lambda: not is_alive(pid))
        self.cluster.worker(*LEASE)
        return job

    def freeze_a_worker(self):
        """Its job's process runs to the end meanwhile, so it wakes with a result in its hands."""
        job, worker, pid = self.begin_wave()
        worker.process.send_signal(signal.SIGSTOP)
        try:
            os.kill(pid, signal.SIGCONT)
            until(lambda: not is_alive(pid))
            ended = self.fronts[0].finish(job)
        finally:
            worker.process.send_signal(signal.SIGCONT)
        until(lambda: f"job {job}: stopped, since" in worker.log())
        assert ended["attempts"] == 2
        assert self.fronts[1].job(job) == ended

    def restart_the_database(self):
        """For longer than a lease. The job ends meanwhile, and a client follows it throughout."""
        job, worker, pid = self.begin_wave()
        events = self.fronts[1].http.get(f"{self.fronts[1].url}/jobs/{job}/events", stream=True)
        self.cluster.postgres.stop()
        try:
            self.await_readiness(503)
            self.fronts[0].get(f"/jobs/{job}", 503)
            until(lambda: f"job {job}: cannot renew its lease" in worker.log())
            time.sleep(LEASE_S)
            os.kill(pid, signal.SIGCONT)
            until(lambda: f"job {job}: cannot store the result" in worker.log())
        finally:
            self.cluster.postgres.start()
        self.await_readiness(200)
        assert '"succeeded"' in events.text
        assert self.fronts[0].job(job)["attempts"] == 1

    def restart_the_bucket(self):
        job, _, pid = self.begin_wave()
        self.cluster.s3.stop()
        try:
            os.kill(pid, signal.SIGCONT)
            until(lambda: not is_alive(pid))
            self.await_readiness(503)
            assert self.fronts[1].job(job)["state"] == "running"
        finally:
            self.cluster.s3.start()
        self.await_readiness(200)
        assert self.fronts[0].finish(job)["attempts"] == 1


def results_on_one_machine(folder, small_jobs):
    """Of the slow job, and then of each small one."""
    folder.mkdir()
    with Service(folder) as service:
        jobs = [submit_slow_job(service), *(submit_small_job(service, seed) for seed in range(small_jobs))]
        return [service.finish(job)["result"]["model"] for job in jobs]


def test_every_job_ends_once_with_the_bytes_of_a_single_machine(cluster, tmp_path):
    chaos = Chaos(cluster)
    for job in chaos.kill_a_worker(), chaos.kill_a_worker():
        assert chaos.fronts[0].finish(job)["attempts"] == 2
    chaos.freeze_a_worker()
    chaos.restart_the_database()
    with ThreadPoolExecutor(1) as meanwhile:
        expected = meanwhile.submit(results_on_one_machine, tmp_path / "single", 5 * SMALL_JOBS_IN_A_WAVE)
        chaos.restart_the_bucket()
    slow_result, *small_results = expected.result()

    jobs = chaos.slow_jobs + chaos.small_jobs
    assert len(jobs) == 50
    for number, (job, result) in enumerate(zip(jobs, [slow_result] * 5 + small_results, strict=True)):
        assert chaos.fronts[number % 2].finish(job)["result"]["model"] == result
        assert digest(chaos.fronts[1 - number % 2].get(f"/jobs/{job}/model").content) == result
    assert sorted(cluster.sql("SELECT job FROM endings").split()) == sorted(jobs)
    cluster.run("verify")
