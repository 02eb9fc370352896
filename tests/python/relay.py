"""A proxy on loopback before a test's service, which notes each request and can spoil some."""

import http.client
import http.server

import loopback


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def ask_service(self):
        """Gives the status and the whole body."""
        connection = http.client.HTTPConnection(self.server.service.address)
        connection.request(
            self.command, self.path, self.body, dict(self.headers) | {"Host": self.server.service.address}
        )
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        waiting = [faults for end, faults in self.server.faults.items() if faults and self.path.endswith(end)]
        if waiting:
            waiting[0].pop(0)(self)
        else:
            self.answer(*self.ask_service())

    def do_GET(self):
        self.relay()

    def do_POST(self):
        self.relay()


class Relay(loopback.Server):
    """`faults` maps the end of a path to a list of functions, each of which handles one such request."""

    def __init__(self, service, faults=None, tls=None):
        super().__init__(Handler, tls)
        self.service, self.faults, self.requests = service, faults or {}, []
