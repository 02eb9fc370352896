"""A real S3 server on loopback: SeaweedFS, with authentication on, so that it checks every signature."""

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import re
import subprocess
import time
import uuid
from urllib.parse import quote, unquote_plus
from xml.etree import ElementTree

from loopback import free_ports
from service import until

KEY_ID = "tester"
SECRET = "a-secret/for+tests"
READER_KEY_ID = "reader"  # With the same secret, it may read and list.
REGION = "eu-west-1"


def aws_environment(endpoint, **more):
    """Variables that lead to `endpoint` and nowhere else, whatever this process has. Empty ones count as unset."""
    inherited = {name: "" for name in os.environ if name.startswith("AWS_")}
    endpoints = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_ENDPOINT_URL_STS": endpoint, "no_proxy": "127.0.0.1"}
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
    return inherited | endpoints | keys | more


def authorization(method, target, headers, key_id=KEY_ID, secret=SECRET):
    """Signature V4 over these headers, which have lower-case names. The target is taken to be canonical."""
    path, _, query = target.partition("?")
    names = sorted(headers)
    lines = [f"{name}:{headers[name]}" for name in names]
    canonical = "\n".join([method, path, query, *lines, "", ";".join(names), headers["x-amz-content-sha256"]])
    scope = [headers["x-amz-date"][:8], REGION, "s3", "aws4_request"]
    summary = [
        "AWS4-HMAC-SHA256",
        headers["x-amz-date"],
        "/".join(scope),
        hashlib.sha256(canonical.encode()).hexdigest(),
    ]
    key = f"AWS4{secret}".encode()
    for text in [*scope, "\n".join(summary)]:
        key = hmac.digest(key, text.encode(), "sha256")
    credential = "/".join([key_id, *scope])
    return f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={';'.join(names)}, Signature={key.hex()}"


class S3Server:
    """It keeps its port and its objects when it is stopped and started. `env` is for the programs that use it."""

    def __init__(self, folder):
        self.folder = folder
        self.log_path = folder / "weed.log"
        parts = [f"{part}.port{kind}" for part in ["master", "volume", "filer", "s3"] for kind in ["", ".grpc"]]
        self.ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.env = aws_environment(self.endpoint)
        self.bucket = "quantd"

        identities = [
            {"name": key_id, "credentials": [{"accessKey": key_id, "secretKey": SECRET}], "actions": actions}
            for key_id, actions in [(KEY_ID, ["Admin", "Read", "Write", "List"]), (READER_KEY_ID, ["Read", "List"])]
        ]
        (folder / "data").mkdir(parents=True)
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.start()

    def start(self):
        """It is ready in 3 s. Version 4.18 keeps writes waiting until it is 15 s old, and no option shortens that."""
        options = self.ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": "data",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "-logtostderr", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )
        try:
            until(self.is_ready)
        except BaseException:
            self.stop()
            raise

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        time.sleep(0.05)
        with contextlib.suppress(OSError):
            status, _ = self.request("GET", "ready")
            if status == 404:
                self.request("PUT", "")
                self.request("PUT", "ready", body=b"yes")
            return status == 200
        return False

    def stop(self):
        """Kills it, since an orderly stop takes many seconds. What it has acknowledged stays."""
        self.process.kill()
        self.process.wait()
        # It makes these whatever it is told.
        for part, port in self.ports.items():
            if part.endswith("grpc"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"/tmp/seaweedfs-{part.partition('.')[0]}-grpc-{port}.sock")

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def request(self, method, key, query="", body=b""):
        """The status and the body of the answer."""
        target = f"/{self.bucket}/{quote(key)}".removesuffix("" if key else "/") + (query and f"?{query}")
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(
                method, target, body, headers | {"Authorization": authorization(method, target, headers)}
            )
            answer = connection.getresponse()
            return answer.status, answer.read()

    def new_url(self):
        """s3://BUCKET/PREFIX, with nothing under it yet."""
        return f"s3://{self.bucket}/{uuid.uuid4().hex}"

    def key_of(self, url):
        return re.fullmatch(f"s3://{self.bucket}/(.*)", url, re.DOTALL)[1]

    def put(self, url, data):
        status, body = self.request("PUT", self.key_of(url), body=data)
        assert status == 200, body

    def get(self, url):
        """None if there is no such object."""
        status, body = self.request("GET", self.key_of(url))
        assert status in (200, 404), body
        return body if status == 200 else None

    def delete(self, url):
        assert self.request("DELETE", self.key_of(url))[0] == 204

    def keys(self, url):
        """What follows `url` and a slash in the keys of the first thousand objects."""
        prefix = self.key_of(url) + "/"
        status, body = self.request("GET", "", f"encoding-type=url&list-type=2&prefix={quote(prefix, safe='')}")
        assert status == 200, body
        keys = ElementTree.fromstring(body).iterfind("{*}Contents/{*}Key")
        return sorted(unquote_plus(key.text).removeprefix(prefix) for key in keys)
