"""Front ends and workers that share a new database and a new prefix in a bucket."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import requests

import loopback
from service import PATIENCE_S, Service, until
from support import QUANTD, quantd


class Worker(Service):
    command = "worker"


class Cluster(contextlib.ExitStack):
    """Leaving the `with` block asserts a clean stop of each process that is still running."""

    def __init__(self, folder, postgres, s3):
        super().__init__()
        self.folder, self.postgres, self.s3 = folder, postgres, s3
        self.database, self.blobs = postgres.new_url(), s3.new_url()
        self.env = s3.env | {"QUANTD_DATABASE": self.database, "QUANTD_BLOBS": self.blobs}
        self.members = []

    def add(self, kind, *options, env=None):
        folder = self.folder / f"{kind.command}-{len(self.members)}"
        folder.mkdir()
        self.members.append(self.enter_context(kind(folder, *options, env=self.env | (env or {}))))
        return self.members[-1]

    def front_end(self, *options, env=None):
        return self.add(Service, "--workers", "0", *options, env=env)

    def worker(self, *options, env=None):
        return self.add(Worker, *options, env=env)

    def run(self, *arguments, status=0, env=None):
        return quantd(*arguments, status=status, env=self.env | (env or {}))

    def spawn(self, *arguments, env):
        return subprocess.Popen([QUANTD, *arguments], env=os.environ | self.env | env)

    def sql(self, statement):
        return self.postgres.sql(self.database, statement)

    def hold(self, job_id):
        """Stops a slow job's process in mid-run. Gives its worker and the process's id. Needs a front end first."""
        started = f"job {job_id}: attempt 1 started"
        (worker,) = until(lambda: [member for member in self.members if started in member.log()])
        pid = worker.job_process(job_id)
        until(lambda: self.members[0].job(job_id)["stage"])
        os.kill(pid, signal.SIGSTOP)
        until(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T")
        return worker, pid


class Passage(socketserver.BaseRequestHandler):
    def handle(self):
        gate = self.server
        with contextlib.suppress(ConnectionError), socket.create_connection(gate.target) as server:
            while True:
                (source, *_), _, _ = select.select([self.request, server], [], [])
                data = source.recv(1 << 16)
                if not data:
                    return
                if source is server:
                    self.request.sendall(data)
                elif gate.words and all(word in data.partition(b"\r\n")[0] for word in gate.words):
                    gate.has_hung.set()
                    while self.request.recv(1 << 16):
                        pass
                    return
                else:
                    server.sendall(data)


class Gate(loopback.Server):
    """Stands before the test's S3 server, and never answers the requests whose first line has certain words."""

    def __init__(self, port):
        super().__init__(Passage)
        self.target = ("127.0.0.1", port)
        self.endpoint = self.url
        self.words = ()
        self.has_hung = threading.Event()

    def hang_at(self, *words):
        self.words = words


def probe(service, path):
    return requests.get(service.url + path, timeout=PATIENCE_S, proxies={"http": None}).status_code
