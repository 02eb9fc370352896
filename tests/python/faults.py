"""A real service whose Nth allocation or write fails (tests/tools/frail_quantd.c), and a sweep over N."""

import contextlib
import ctypes
import errno
import http.client
import itertools
import json
import mmap
import os
import random
import re
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from service import PATIENCE_S, Service, until
from support import QUANTD

FRAIL_QUANTD = Path(QUANTD).resolve().parent / "tests" / "unit" / "frail_quantd"
EVERY_FAULT = os.environ.get("QUANTD_TEST_EVERY_FAULT") == "1"
NEVER = 2**63
WEEK_S = 7 * 24 * 60 * 60

# These differ from one run to the next. So may a warning that the result is slow.
PASSING_KEYS = {"created_at", "started_at", "finished_at", "version", "model_version", "latency_ms", "warnings"}
PASSING_KEYS |= {"cpu", "device_name"}  # A report does without the name if it cannot be read.


@dataclass(frozen=True)
class Fault:
    error: int
    persists: bool

    def __str__(self):
        return f"{errno.errorcode[self.error]}-{'on' if self.persists else 'once'}"

    @property
    def refusal(self):
        """The status and the code that tell of it."""
        return {
            errno.ENOMEM: (503, "out_of_memory"),
            errno.ENOSPC: (507, "disk_full"),
            errno.EIO: (500, "io_error"),
        }[self.error]


def faults_of(*errors):
    return [Fault(error, persists) for error in errors for persists in (False, True)]


class Plan(ctypes.Structure):
    """A fault_plan of tests/tools/faults.h."""

    _fields_ = [("error", ctypes.c_int)] + [(name, ctypes.c_size_t) for name in ("first", "last", "calls")]

    @contextlib.contextmanager
    def failing(self, fault, number):
        self.calls = 0
        self.first = number
        self.last = NEVER if fault.persists else number
        self.error = fault.error
        try:
            yield
        finally:
            self.lift()

    def lift(self):
        self.error = 0

    @property
    def has_struck(self):
        return 0 < self.first <= self.calls


class Script(ctypes.Structure):
    """A script of tests/tools/frail_quantd.c."""

    _fields_ = [("requests", Plan), ("pool", Plan), ("job", Plan), ("skipped_s", ctypes.c_int64)]


class RefusedError(Exception):
    """Its arguments are the status, or None from a job, and the problem."""


def lasting(body):
    """A JSON answer, less what no two runs have in common."""
    return json.loads(body, object_hook=lambda found: {key: found[key] for key in found.keys() - PASSING_KEYS})


class FrailService(Service):
    """Its stop also asserts that no process of it has leaked memory or crashed."""

    executable = FRAIL_QUANTD

    def __init__(self, folder, *options):
        if not FRAIL_QUANTD.exists():
            pytest.skip("frail_quantd is not built")
        self.script_path = folder / "script"
        with self.script_path.open("w+b") as file:
            file.truncate(ctypes.sizeof(Script))
            self.script = Script.from_buffer(mmap.mmap(file.fileno(), 0))
        super().__init__(folder, *options)

    def start(self, *options, env=None):
        settings = {"FAULT_SCRIPT": str(self.script_path), "QUANTD_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        super().start(*options, env=settings | (env or {}))
        self.connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_S)

    def stop(self, *number):
        self.connection.close()
        super().stop(*number)
        assert not (crashes := re.findall(r".*the job's process (?!exited with status 1 ).*", self.log())), crashes

    def call(self, method, path, body=None, headers=None):
        """The body of a 2xx. It is a tenth of the work of `request`, and keeps to one connection."""
        self.connection.request(method, path, body, headers or {})
        response = self.connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RefusedError(response.status, json.loads(content))
        return content

    def hasten(self):
        self.process.send_signal(signal.SIGUSR1)

    def listed(self, kind):
        return {item["id"] for item in json.loads(self.call("GET", f"/{kind}"))["items"]}

    def records(self):
        return {kind: self.listed(kind) for kind in ("jobs", "models", "datasets")}

    def delete_all_but(self, records):
        with contextlib.suppress(RefusedError):
            self.call("DELETE", "/names/new")
        for kind, found in self.records().items():
            for added in found - records[kind]:
                if kind == "jobs":
                    with contextlib.suppress(RefusedError):
                        self.call("POST", f"/jobs/{added}/cancel")
                self.call("DELETE", f"/{kind}/{added}")

    def holdings(self):
        process = Path(f"/proc/{self.process.pid}")
        mapped = (process / "maps").read_text().count(str(self.data))
        return Counter(descriptors=len(os.listdir(process / "fd")), mapped_files=mapped)

    def await_clear(self, records, most):
        """Waits until it has the files of these records alone, and holds no more than `most`. What cannot be cleared
        up while a fault lasts is collected later."""
        files = sorted(records["models"] | records["datasets"])

        def is_clear():
            if self.files() == files and self.holdings() <= most:
                return True
            self.script.skipped_s += WEEK_S
            self.hasten()
            return False

        try:
            until(is_clear)
        except AssertionError:
            raise AssertionError(f"it has {self.files()} and {self.holdings()}, not {files} and {most}") from None


def assert_tells_of(fault, status, problem):
    wanted_status, code = fault.refusal
    assert status in (wanted_status, None), problem
    if "error" in problem:
        assert problem["error"]
    else:
        assert problem["code"] == code, problem
        assert problem["detail"]


def sweep(service, plan, fault, action, *, samples, prepare=lambda: None):
    """Does the action with each call that `plan` counts failing in turn, or in CI with some `samples` of them. It must
    give its usual result or be refused for the right reason, leave nothing behind, and work the next time.

    Returns the number of refusals."""

    def attempt(number):
        prepare()
        try:
            with plan.failing(fault, number):
                return action()
        finally:
            service.delete_all_but(records)

    def assert_right(result):
        assert result == wanted, f"it gave {result}, not {wanted}"

    def assert_works():
        assert_right(attempt(NEVER))
        service.await_clear(records, holdings)

    def is_refused(number):
        try:
            assert_right(attempt(number))
        except RefusedError as refusal:
            assert_tells_of(fault, *refusal.args)
            return True
        return False

    # The first run fills caches. The pool's timer may add calls to any run, or be clearing up after it.
    records = service.records()
    wanted = attempt(NEVER)
    calls, holdings = plan.calls, service.holdings()
    assert_works()
    calls, holdings = min(calls, plan.calls), holdings & service.holdings()

    stride = 1 if EVERY_FAULT else max(calls // samples, 1)
    struck = refused = 0
    for number in itertools.count(random.Random(str(fault)).randint(1, stride), stride):
        try:
            refused += is_refused(number)
            if number > calls and not plan.has_struck:
                break
            struck += plan.has_struck
            service.await_clear(records, holdings)
            if plan is not service.script.job:  # There, the next job has a new process anyway.
                assert_works()
        except Exception as error:
            error.add_note(f"{fault} at call {number} of {calls}; the log ends:\n{service.log()[-3000:]}")
            raise
    assert_works()
    print(f"{fault}: {struck} of {calls} calls were failed, and {refused} led to an error")
    assert struck >= min(calls, samples) / 2 > 0
    return refused
