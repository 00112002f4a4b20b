"""The part of a Schema Registry's API that serializers use, on loopback."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, answer = self.server.override or self._answer()
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()

    def _answer(self):
        login, texts = self.server.login, self.server.texts
        if login and self.headers["Authorization"] != f"Basic {b64encode(login.encode()).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match self.command, *unquote(urlsplit(self.path).path).split("/")[1:]:
            case "POST", "subjects", subject, "versions":
                if self.headers["Content-Type"] != "application/vnd.schemaregistry.v1+json":
                    return 415, {"error_code": 415, "message": "Unsupported Media Type"}
                with self.server.lock:
                    if self.sent["schema"] not in texts:
                        texts.append(self.sent["schema"])
                    self.server.subjects.add(subject)
                return 200, {"id": texts.index(self.sent["schema"]) + 1}
            case "GET", "schemas", "ids", number if int(number) < 2**31:
                if 0 < int(number) <= len(texts):
                    return 200, {"schema": texts[int(number) - 1]}
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def log_message(self, *_):
        pass


@contextmanager
def serving_registry():
    """Set `login` to ask for USER:PASSWORD, and `override` to give one (status, body) to every request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.texts, server.subjects, server.lock = [], set(), threading.Lock()
        server.login = server.override = None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
