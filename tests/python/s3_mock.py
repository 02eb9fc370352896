"""A server on loopback that plays S3, STS or a node's agent from a script, to do what a real one seldom does."""

import hashlib
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

import loopback
import s3


@dataclass
class Answer:
    body: str | bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # The connection closes after so many bytes of the body.


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    def is_signed_by(self, key_id=s3.KEY_ID, secret=s3.SECRET):
        names = re.search("SignedHeaders=([^,]+)", self.headers["authorization"])[1].split(";")
        signed = {name: self.headers[name] for name in names}
        assert {name for name in self.headers if name.startswith("x-amz-")} <= set(names)
        assert signed["x-amz-content-sha256"] == hashlib.sha256(self.body).hexdigest()
        return self.headers["authorization"] == s3.authorization(self.method, self.target, signed, key_id, secret)


def refusal(status, code, message="no", more="", **options):
    return Answer(f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>", status, **options)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {name.lower(): text for name, text in self.headers.items()}, body)
        self.server.requests.append(request)
        answer = self.server.script.pop(0) if self.server.script else self.server.otherwise
        answer = answer(request) if callable(answer) else answer
        self.close_connection = answer is None or answer.cut_at is not None
        if answer is None:
            return
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        self.send_response(answer.status)
        for name, text in ({"Content-Length": len(body)} | answer.headers).items():
            self.send_header(name, text)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: answer.cut_at])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


class Mock(loopback.Server):
    """An item of `script`, or `otherwise`, is an answer, None to hang up, or a function that gives one of those."""

    def __init__(self, tls=None):
        super().__init__(Handler, tls)
        self.script = []
        self.otherwise = refusal(400, "Unscripted")
        self.requests = []

    def lines(self):
        return [f"{request.method} {request.target}" for request in self.requests]
