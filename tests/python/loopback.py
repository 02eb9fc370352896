"""What the tests' own servers share: ports on this machine, and a thread to serve in."""

import contextlib
import random
import socket
import threading
from http.server import ThreadingHTTPServer


def free_ports(count):
    """Below the range that the system gives to clients, so that none is taken while the server restarts."""
    ports = []
    for port in random.SystemRandom().sample(range(12000, 30000), 200):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            break
    return ports


class Server(ThreadingHTTPServer):
    """It serves from the moment that it is made, until its `with` ends. A handler need not speak HTTP."""

    request_queue_size = 128

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
