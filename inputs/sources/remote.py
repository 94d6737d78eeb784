"""Opening paths and URLs, so that a server that stalls cannot hold a read for ever."""

import math
from typing import Any

import fsspec

DEFAULT_TIMEOUT = 60.0
"""Seconds without any progress."""


def is_http(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def storage_options(path: str, timeout: float) -> dict[str, Any]:
    """Return the options that make fsspec give up after `timeout` seconds without progress."""
    if is_http(path):
        import aiohttp

        # aiohttp's default limits the whole request instead, which would cut a slow transfer.
        limits = aiohttp.ClientTimeout(total=None, sock_connect=timeout, sock_read=timeout)
        return {"client_kwargs": {"timeout": limits}}
    if path.lower().startswith(("root://", "roots://")):
        return {"timeout": math.ceil(timeout)}
    return {}


def open_binary(path: str, timeout: float) -> Any:
    """Open a path or URL. Unlike `fsspec.open`, this takes brackets in a name as they are."""
    filesystem, name = fsspec.url_to_fs(path, **storage_options(path, timeout))
    if is_http(path):
        # Asking for the size is tried in two ways, each of which would wait out the time-out.
        return filesystem.open(name, "rb", size=filesystem.info(name, timeout=timeout)["size"])
    return filesystem.open(name, "rb")


def timed_out(error: BaseException | None) -> bool:
    """Return whether a time-out lies behind the error. Libraries wrap it in errors of their own."""
    while error is not None:
        # XRootD's is a plain OSError.
        if isinstance(error, TimeoutError) or "Operation expired" in str(error):
            return True
        error = error.__cause__ or error.__context__
    return False
