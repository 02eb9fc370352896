"""HTTP by hand, for what no well-behaved client does."""

import http.client
import json
import select

from service import until


def head(method, path, **headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def answer(connection):
    """The next answer's status, headers and JSON."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.headers, json.loads(response.read())


def has_news(connection):
    """Whether an answer or the end has come."""
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def is_closed(connection):
    try:
        return has_news(connection) and connection.recv(1) == b""
    except ConnectionError:
        return True


def drip(connection):
    """Sends a byte now and then, until the service has something to say."""

    def step():
        try:
            return has_news(connection) or not connection.send(b"a")
        except ConnectionError:
            return True

    until(step)
