"""Serving the API from a thread, beside the role that owns the history."""

import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn

from racksense.api.app import new_app
from racksense.api.backend import Backend
from racksense.config.api import DEFAULT_PORT, ApiConfig, ApiTls
from racksense.errors import InputError, RacksenseError
from racksense.listening import is_loopback, listen, url_of

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256

_STOP_SECONDS = 3


@contextmanager
def serve(backend: Backend) -> Iterator[str | None]:
    """Gives its URL, or None if the config has switched it off."""
    config = backend.config.api
    if not config.enabled:
        yield None
        return
    settings = uvicorn.Config(
        new_app(backend),
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,  # It warns of each malformed request.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    settings.load()
    settings.ssl = _tls_context(config.tls) if config.tls else None
    if not config.tls and not is_loopback(config.address):
        log.warning("without [api.tls], tokens cross the network in the clear")
    server = uvicorn.Server(settings)
    with closing(_listen(config)) as listener:
        url = url_of(listener, "https" if config.tls else "http")
        thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
        thread.start()
        log.info("the API is at %s/", url)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(_STOP_SECONDS + 1)


def _listen(config: ApiConfig) -> socket.socket:
    if config.port is not None:
        return listen("the API", config.address, config.port)
    try:
        return listen("the API", config.address, DEFAULT_PORT)
    except (
        RacksenseError
    ) as error:  # Nobody asked for this port, so it must not keep monitoring from starting.
        log.info("%s; taking a free port", error)
        return listen("the API", config.address, 0)


def _tls_context(tls: ApiTls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        password = tls.key_password.reveal() if tls.key_password else ""
        context.load_cert_chain(tls.certificate_file, tls.key_file, password)
    except OSError as error:
        raise InputError(
            f"api.tls needs a readable PEM certificate and its key, which key_password must open ({error})"
        ) from None
    return context
