"""The socket, and uvicorn on it."""

import ipaddress
import logging
import re
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from twinshot.errors import InputError, reason

log = logging.getLogger("twinshot")
MAX_CONNECTIONS = 512
_GOOD_TOKEN_LENGTH = 16
_CLOSING_SECONDS = 20


def clean_token(token: str | None) -> str | None:
    if token is None:
        return None
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise InputError("A token is ASCII letters, digits and signs, without spaces.")
    if len(token) < _GOOD_TOKEN_LENGTH:
        log.warning("A token of fewer than %d characters may be guessed.", _GOOD_TOKEN_LENGTH)
    return token


def bind(host: str, port: int, token: str | None) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"Other machines can reach {host}, so it needs a token: set TWINSHOT_TOKEN or --token.")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {reason(error)}.") from error
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"Cannot use the PEM certificate {certificate} with its key: {reason(error)}.") from error


def run(
    app: ASGIApp, listener: socket.socket, certificate: Path | None, key: Path | None, ready: Callable[[str], object]
) -> None:
    """Tell `ready` the URL, and serve until a signal comes. Requests that have begun are finished."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=key and str(key),
    )
    host, port = listener.getsockname()[:2]
    ready(f"{'https' if certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}")
    uvicorn.Server(config).run([listener])
