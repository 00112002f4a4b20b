"""A receiver on loopback that records what it is sent."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # Gives the status for a body; None drops the connection.
        self.answer = lambda body: 200
        self.headers = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def bodies(self):
        return [json.loads(body) for _, _, body in self.requests]

    @property
    def heard(self):
        return [(body["incident"]["id"], body["incident"]["revision"]) for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        if status := self.server.answer(json.loads(body)):
            self.send_response(status)
            for name, value in self.server.headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def send_due(pager):
    """What the threads of `Pager.sending` do, for one receiver after another."""
    for queue in pager._queues:
        while queue.send_next():
            pass
