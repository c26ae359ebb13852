"""Tell whether a server is behind a socket without its noticing."""

import errno
import socket
import stat
from pathlib import Path


def probe(path: Path) -> None:
    """Raise OSError unless this process could connect to a server at `path`.

    A runtime logs an error for a connection that does not register, and registering stalls the node.
    So this dials with the wrong type of socket: the kernel checks permission and finds the server's
    socket, and then turns the call away itself.
    """
    if not stat.S_ISSOCK(path.stat().st_mode):
        raise OSError(errno.ENOTSOCK, "Not a socket")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as dialler:
        try:
            dialler.connect(str(path))
        except OSError as error:
            if error.errno != errno.EPROTOTYPE:
                raise
