"""A loopback port in front of a real broker, through which a test changes what is said."""

import socket
import threading
from contextlib import suppress

PRODUCE = b"\0\0"  # how a request to write begins


class Relay:
    """It refuses connections until it is entered. Each `edit` takes a frame and returns what to pass on."""

    def __init__(self, broker, edit_request=bytes, edit_answer=bytes):
        host, _, port = broker.rpartition(":")
        self._broker = (host, int(port))
        self._edit_request, self._edit_answer = edit_request, edit_answer
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, broker = self._listener.accept()[0], socket.create_connection(self._broker)
                for way in ((client, broker, self._edit_request), (broker, client, self._readdress)):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, target, edit):
        with suppress(OSError), source, source.makefile("rb") as stream:
            while size := stream.read(4):
                frame = edit(stream.read(int.from_bytes(size)))
                target.sendall(len(frame).to_bytes(4) + frame)

    def _readdress(self, answer):
        """A client goes on to the address that the broker gives for itself."""
        host, port = self._broker[0].encode(), self._broker[1]
        return self._edit_answer(answer.replace(host + port.to_bytes(4), host + self._port.to_bytes(4)))
