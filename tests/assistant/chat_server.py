"""A chat endpoint on loopback that replies from a script, and keeps what it was sent."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def call(name, **arguments):
    return {"id": "x", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def reply(*calls, text=None, finish="stop"):
    message = {"role": "assistant", "content": text, "tool_calls": list(calls) or None}
    return 200, json.dumps({"choices": [{"message": message, "finish_reason": finish}]})


def route(analyst):
    return reply(call("route", analyst=analyst))


def query(measure, **fields):
    return reply(call("query", measure=measure, **fields))


@contextmanager
def chat_server(tls=None):
    """Each of `script` is (status, body), or a function that writes to the socket. The last is repeated."""
    state = SimpleNamespace(script=[], requests=[], headers=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/chat/completions"
            state.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            state.headers = self.headers
            step = state.script.pop(0) if state.script[1:] else state.script[0]
            with suppress(OSError):
                if callable(step):
                    step(self.wfile)
                    return
                self.send_response(step[0])
                self.end_headers()
                self.wfile.write(step[1].encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        state.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
