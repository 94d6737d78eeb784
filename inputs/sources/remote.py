"""Opening paths and URLs, so that a server that stalls cannot hold a read for ever."""

import fnmatch
import inspect
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import fsspec

from jetsieve.errors import require_extra

DEFAULT_TIMEOUT = 60.0
"""Seconds without any progress."""


def is_http(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def storage_options(path: str, timeout: float) -> dict[str, Any]:
    """Return the options that make fsspec give up after `timeout` seconds without progress."""
    if is_http(path):
        import aiohttp
        from fsspec.implementations.http import HTTPFileSystem

        # aiohttp's default limits the whole request instead, which would cut a slow transfer.
        limits = aiohttp.ClientTimeout(total=None, sock_connect=timeout, sock_read=timeout)
        options: dict[str, Any] = {"client_kwargs": {"timeout": limits}}
        # From 2027 on fsspec tries again by itself, which would multiply the user's retries.
        if "retries" in inspect.signature(HTTPFileSystem.__init__).parameters:
            options["retries"] = 0
        return options
    if path.lower().startswith(("root://", "roots://")):
        require_extra("xrootd", "fsspec_xrootd", "XRootD")
        _shorten_xrootds_waits(timeout)
        return {"timeout": math.ceil(timeout)}
    return {}


def _shorten_xrootds_waits(timeout: float) -> None:
    """After one refused connection, XRootD waits two minutes, and after five, half an hour. It
    looks at time-outs only every 15 s. Any XRD_ variable of the user's comes before these.
    """
    from XRootD import client

    window = math.ceil(timeout / 6)
    waits = {"ConnectionWindow": window, "StreamErrorWindow": window, "TimeoutResolution": 1}
    for name, seconds in waits.items():
        client.EnvPutInt(name, seconds)


def open_binary(path: str, timeout: float) -> Any:
    """Open a path or URL. Unlike `fsspec.open`, this takes brackets in a name as they are."""
    filesystem, name = fsspec.url_to_fs(path, **storage_options(path, timeout))
    if is_http(path):
        # Asking for the size is tried in two ways, each of which would wait out the time-out.
        return filesystem.open(name, "rb", size=filesystem.info(name, timeout=timeout)["size"])
    return filesystem.open(name, "rb")


def list_files(url: str, timeout: float) -> list[str]:
    """Return the URLs of the files that a glob stands for, or of those in a folder."""
    filesystem = fsspec.url_to_fs(url, **storage_options(url, timeout))[0]
    # It would remember a folder from an earlier run in the same notebook.
    filesystem.invalidate_cache()
    pattern = url if is_glob(url) else f"{url.rstrip('/')}/*"
    parts = re.fullmatch(r"(\w+://[^/]*[^*\[]*)/(.*)", pattern)
    assert parts
    return sorted(set(_matches(filesystem, parts[1], parts[2].split("/"))))


def _matches(filesystem: Any, folder: str, patterns: Sequence[str]) -> Iterator[str]:
    """fsspec's own `glob` passes over a folder that it fails to list, and would lose its files."""
    path = f"{folder}/" if is_http(folder) else filesystem._strip_protocol(folder)
    here, *below = patterns
    if here == "**":
        yield from _matches(filesystem, folder, below or ["*"])
    for entry in filesystem.ls(path, detail=True):
        name = entry["name"].removeprefix(path).strip("/")
        # A server's index also links to its parent, and to other orders of itself.
        if not re.fullmatch(r"[^.?/][^?/]*", name) or not fnmatch.fnmatchcase(unquote(name), here):
            continue
        if entry["type"] != "directory":
            yield from [] if below else [f"{folder}/{name}"]
        elif here == "**" or below:
            yield from _matches(filesystem, f"{folder}/{name}", patterns if here == "**" else below)


def is_glob(url: str) -> bool:
    """A ? begins a query, and brackets may enclose a server's address."""
    return bool(re.match(r"\w+://[^/]*/[^?]*[*\[]", url))
