"""A relay in front of the S3 server, which answers as S3 does when it is in trouble."""

import contextlib
import http.client
import http.server
import threading
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


def error(status, code, message="", *headers):
    text = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Answer(status, text.encode(), headers)


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        with contextlib.closing(connection):
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            connection.request(self.command, self.path, self.body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.read(), tuple(response.getheaders()))

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.line = f"{self.command} {self.path}"
        self.server.lines.append(self.line)
        answer = self.server.judge(self)
        if answer is None:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers:
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(answer.body))
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_PUT = do_POST = do_DELETE = serve


class Relay(http.server.ThreadingHTTPServer):
    """`judge` gets each request, and returns an Answer, or None to cut the connection."""

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.lines = upstream, []
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.judge = _Handler.forward
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """A client that is killed or gives up is no fault of the relay's."""

    def __exit__(self, *exception):
        self.shutdown()
        self.socket.close()
