"""A small server for /metrics and /healthz, on threads of its own so that it outlives a role's hang."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from racksense.listening import is_loopback, is_own_host, listen, url_of
from racksense.monitoring import answers
from racksense.monitoring.answers import Answer
from racksense.monitoring.vitals import Vitals

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 16

_PATHS = {"/metrics": answers.metrics, "/healthz": answers.health}


@contextmanager
def serve(vitals: Vitals, address: str, port: int) -> Iterator[str]:
    """Gives its URL."""
    with _Server(listen("metrics", address, port), vitals) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        url = url_of(server.socket)
        log.info("metrics are at %s/metrics", url)
        try:
            yield url
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, vitals: Vitals) -> None:
        super().__init__(listener.getsockname()[:2], _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.vitals = listener, vitals
        self.local_only = is_loopback(listener.getsockname()[0])
        self._places = threading.Semaphore(MAX_CONNECTIONS)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no news
            log.exception("a request for metrics failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        if self.server.local_only and not is_own_host(self.headers.get("Host", "localhost")):
            answer = Answer(421, "text/plain", b"ask for localhost or for an IP address\n")
        elif answering := _PATHS.get(self.path.partition("?")[0]):
            answer = answering(self.server.vitals)
        else:
            answer = Answer(404, "text/plain", b"there are only /metrics and /healthz\n")
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
