"""A web server on loopback that a service can read from, write to and call back, and that remembers every request."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

import loopback
from service import Service, until


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        place, path = self.server, self.path.partition("?")[0]
        seen = Seen(self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        place.seen.append(seen)
        if place.scripts.get(path):
            place.scripts[path].pop(0)(self)
        elif self.command == "GET":
            self.reply(200 if path in place.files else 404, place.files.get(path, b"a page that is not to be quoted"))
        else:
            place.files[path] = seen.body
            self.reply(204)

    do_GET = do_PUT = do_POST = answer  # noqa: N815

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Place(loopback.Server):
    """GET gives `files`, and PUT and POST add to them, once the path's list in `scripts` has been used up."""

    def __init__(self, tls=None):
        super().__init__(Handler, tls)
        self.files, self.scripts, self.seen = {}, {}, []
        self.released = threading.Event()

    def __exit__(self, *_):
        self.released.set()
        super().__exit__()

    def handle_error(self, *_):
        """The service hangs up on purpose in several tests."""

    def requests(self, path, count=0):
        """Those for the path, once there are `count`."""

        def found():
            return [seen for seen in self.seen if seen.target.partition("?")[0] == path]

        until(lambda: len(found()) >= count)
        return found()


def answering(status, body=b"", **headers):
    return lambda handler: handler.reply(status, body, **headers)


def redirecting(location, status=302):
    return answering(status, Location=location)


def hanging(handler):
    handler.server.released.wait()
    handler.reply(204)


def serving(folder, *prefixes, options=(), env=None):
    """A service that may use these places, and uses no proxy for them."""
    allowed = [word for prefix in prefixes for word in ("--allow-uri", prefix)]
    return Service(folder, *allowed, *options, env={"no_proxy": "*"} | (env or {}))
