"""A real PostgreSQL on loopback, Debian's, which asks for a password."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from loopback import free_ports
from service import until

USER = "tester"
PASSWORD = "the-password-of-the-tests"


class PostgresServer:
    """It keeps its port and its databases when it is stopped and started."""

    def __init__(self):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # It refuses to run as root, and no other user may enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="quantd-postgres-"))
        self.as_owner = {"cwd": self.folder, "env": {}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.log_path = self.folder / "postgres.log"
        (self.port,) = free_ports(1)

        (self.folder / "password").write_text(PASSWORD)
        options = ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        initdb = [self.programs / "initdb", f"--username={USER}", *options, "data"]
        subprocess.run(initdb, stdout=subprocess.DEVNULL, check=True, **self.as_owner)
        self.start()

    def start(self):
        # No test cuts the power, so nothing needs to be synced.
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": "off"}
        command = [self.programs / "postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.as_owner)
        until(self.is_ready)

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        time.sleep(0.05)
        probe = [self.programs / "pg_isready", "--quiet", "--dbname", self.url_of("postgres")]
        return subprocess.run(probe, check=False).returncode == 0

    def stop(self):
        """As in a crash: connections are cut, and the next start replays the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url_of(self, name):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_url(self):
        """Of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.sql(self.url_of("postgres"), f"CREATE DATABASE {name}")
        return self.url_of(name)

    def sql(self, url, statement):
        """The rows, a line each, with | between the columns."""
        psql = [self.programs / "psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--dbname", url]
        return subprocess.check_output([*psql, "--command", statement], text=True).strip()
