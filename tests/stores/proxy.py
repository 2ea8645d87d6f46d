"""An HTTP proxy on loopback that notes each request, and can cut a connection in the middle of a body."""

import http.client
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    # The range that it asks for, or zeros.
    start: int
    stop: int


class Proxy(ThreadingHTTPServer):
    """`fault` gets each request, and gives None, "cut", "reset", "drop" or a status to answer with."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.fault = [], lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        first, _, last = self.headers.get("Range", "bytes=0--1").removeprefix("bytes=").partition("-")
        request = Request(self.command, self.path, int(first), int(last) + 1)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, int):
            return self.send_error(fault)
        if fault == "drop":
            self.close_connection = True
            return None
        server = http.client.HTTPConnection("127.0.0.1", self.server.target, timeout=30)
        server.request(self.command, self.path, sent, dict(self.headers))
        answer = server.getresponse()
        body = answer.read()
        server.close()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        if answer.getheader("Content-Length") is None:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault else body)
        self.close_connection = bool(fault)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass
