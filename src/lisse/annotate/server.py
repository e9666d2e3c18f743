"""The HTTP server, on the loopback interface and in a thread of its own."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

import uvicorn

from lisse.annotate.app import create_app
from lisse.errors import InputError, format_option
from lisse.workflow.session.session import AnnotationSession

_HOST = "127.0.0.1"
_SHUTDOWN_TIMEOUT_SECONDS = 5


def open_listener(port: int) -> socket.socket:
    """With 0, the system chooses a free port."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another with "
            f"{format_option('port')}, or leave that out"
        ) from error
    # Otherwise a response's body can wait 40 ms for the acknowledgment of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


@contextmanager
def serve_session(session: AnnotationSession, listener: socket.socket) -> Iterator[str]:
    """Yields the page's URL, which holds a new token."""
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        create_app(session, token),
        ws="none",
        lifespan="off",
        proxy_headers=False,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server, url = uvicorn.Server(config), f"http://{_HOST}:{listener.getsockname()[1]}/{token}/"
    # The context holds the spelling of options in messages.
    thread = threading.Thread(target=copy_context().run, args=(server.run, [listener]), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
