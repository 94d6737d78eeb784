"""The user's X.509 proxy, which jobs need to read from the grid."""

import os
import time
from pathlib import Path

from cryptography import x509

from jetsieve.errors import InputError

PROXY = "proxy.pem"
_CURE = "Make one with voms-proxy-init --voms YOUR_EXPERIMENT --valid 192:00."


def proxy_path() -> Path:
    return Path(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}")


def hours_left(path: Path) -> float:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"There is no grid proxy at {path}. {_CURE}") from None
    return (certificate.not_valid_after_utc.timestamp() - time.time()) / 3600


def copy_proxy(folder: Path) -> None:
    """Put the proxy beside the submit files.

    DAGMan submits from the schedd, which has neither this machine's /tmp nor our environment.
    """
    path = proxy_path()
    if hours_left(path) <= 0:
        raise InputError(f"The grid proxy at {path} has expired. {_CURE}")
    (folder / PROXY).touch(0o600)
    (folder / PROXY).write_bytes(path.read_bytes())
