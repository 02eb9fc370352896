"""A data folder on a small file system that really fills up. It is mounted where only the service sees it."""

import errno
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from service import Service, assert_problem, dense_model, form, npz, submit_slow_job, until
from support import QUANTD

DISK_BYTES = 24 << 20


class SmallDisk:
    def __init__(self, folder, holder):
        self.folder = folder
        self.inside = Path(f"/proc/{holder}/root{folder}/data")
        self.launcher = folder / "quantd"
        self.launcher.write_text(
            f'#!/bin/sh\nexec nsenter -t {holder} -U -m --preserve-credentials {shlex.quote(str(QUANTD))} "$@"\n'
        )
        self.launcher.chmod(0o755)

    def serve(self, *options):
        class Confined(Service):
            executable = self.launcher

        return Confined(self.folder, *options)

    def fill(self):
        with (self.inside / "filler").open("ab", buffering=0) as file, pytest.raises(OSError) as failure:
            while True:
                file.write(bytes(1 << 20))
        assert failure.value.errno == errno.ENOSPC

    def free(self):
        (self.inside / "filler").unlink()


@pytest.fixture
def disk(tmp_path):
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    (tmp_path / "data").mkdir()
    script = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "data"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this user may not mount a tmpfs in a namespace")
        yield SmallDisk(tmp_path, holder.pid)


def test_whatever_would_store_more_is_507_until_there_is_room(disk):
    with disk.serve("--workers", "0") as service:
        model = service.upload(dense_model(), "net")
        spare = service.upload(dense_model(1))
        jobs = [service.submit(dense_model(), tags=["t"]) for _ in range(40)]
        disk.fill()
        assert_problem(service.post("/models", 507, data=dense_model(2).SerializeToString()), "disk_full")
        assert_problem(service.post("/quantize", 507, files=form(dense_model(2))), "disk_full")
        assert_problem(service.post("/quantize", 507, json={"model": model}), "disk_full")
        service.put("/names/other", json={"model": model})
        service.get("/models/net/file")

        # Something else takes whatever comes free.
        for job in jobs[1:]:
            service.post(f"/jobs/{job}/cancel")
            service.delete(f"/jobs/{job}")
            disk.fill()
        service.delete("/names/net")
        service.stop()
        disk.fill()

        service.start()
        service.delete(f"/models/{spare}")
        until(lambda: "cannot claim a job" in service.log())
        assert service.job(jobs[0])["state"] == "queued"
        disk.free()
        assert service.finish(jobs[0])["attempts"] == 1
        service.finish(service.submit(dense_model(2), name="net"))


def test_the_reserve_is_there_from_the_start(disk):
    with disk.serve():
        assert (disk.inside / "records.db-reserve").stat().st_blocks * 512 >= DISK_BYTES // 8


def test_deleting_makes_room_on_a_disk_that_uploads_have_filled(disk):
    with disk.serve() as service:
        datasets = [npz(x=np.full(2 << 20, fill, np.float32)) for fill in range(3)]
        stored = [service.post("/datasets", 201, data=dataset).json()["id"] for dataset in datasets[:2]]
        assert_problem(service.post("/datasets", 507, data=datasets[2]), "disk_full", "the upload has 8")
        assert_problem(service.post("/datasets", 507, data=iter([datasets[2]])), "disk_full")
        assert list(disk.inside.glob("scratch/*")) == []
        service.delete(f"/datasets/{stored[0]}")
        service.post("/datasets", 201, data=datasets[2])


def test_a_job_with_no_room_for_its_result_fails_cleanly(disk):
    with disk.serve() as service:
        job = submit_slow_job(service)
        pid = service.freeze(job)
        disk.fill()
        os.kill(pid, signal.SIGCONT)
        assert service.finish(job, "failed")["error"]["code"] == "disk_full"
        assert list(disk.inside.glob("scratch/*")) == []
        disk.free()
        service.finish(service.submit(dense_model()))
