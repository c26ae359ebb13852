"""Connections to the API server, made with the certificates that are on disk now."""

import socket
import ssl
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import httpcore2

from agent.kube.access import Access

# A watch is silent for minutes, so only TCP can tell that its server has vanished.
_KEEP_ALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)


class _Certificates(NamedTuple):
    authority: bytes | None
    certificate: bytes | None
    key: bytes | None


class Connections:
    """A connection keeps the certificate of its handshake, so a rotation needs a new pool."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._certificates: _Certificates | None = None
        self._pool = httpcore2.AsyncConnectionPool()
        self._users: Counter[httpcore2.AsyncConnectionPool] = Counter({self._pool: 0})

    @asynccontextmanager
    async def pool(self) -> AsyncIterator[httpcore2.AsyncConnectionPool]:
        """Lend the pool for one request. Raises OSError if the certificates cannot be used."""
        pool = self._current_pool()
        self._users[pool] += 1
        try:
            yield pool
        finally:
            self._users[pool] -= 1
            await self._close_outdated()

    async def aclose(self) -> None:
        for pool in list(self._users):
            await pool.aclose()

    async def _close_outdated(self) -> None:
        while old := next((x for x, users in self._users.items() if not users and x is not self._pool), None):
            del self._users[old]
            await old.aclose()

    def _current_pool(self) -> httpcore2.AsyncConnectionPool:
        access = self._access
        sources = (access.authority, access.certificate, access.key)
        certificates = _Certificates(*(None if each is None else read(each) for each in sources))
        if certificates != self._certificates:
            tls = _tls_context(certificates, access.verify) if access.server.startswith("https") else None
            self._pool = httpcore2.AsyncConnectionPool(
                tls, max_connections=None, keepalive_expiry=30, socket_options=_KEEP_ALIVE
            )
            self._certificates = certificates
        return self._pool


def read(material: Path | bytes) -> bytes:
    return material if isinstance(material, bytes) else material.read_bytes()


def _tls_context(certificates: _Certificates, verify: bool) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 its strict mode rejects many clusters' authorities.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, any certificate of the bundle is an anchor, even if it is no root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif certificates.authority is None:
        context.load_default_certs()
    else:
        # Only ASCII is accepted, and a bundle's comments need not be.
        context.load_verify_locations(cadata=certificates.authority.decode("ascii", "ignore") or " ")
    if certificates.certificate is not None:
        # OpenSSL takes a key only from a file.
        with NamedTemporaryFile() as bundle:
            bundle.write(certificates.certificate + b"\n" + (certificates.key or b""))
            bundle.flush()
            context.load_cert_chain(bundle.name, password="")
    return context
