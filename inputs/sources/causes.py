"""Why a file could not be read, from what its library raised."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_BEGINNINGS = {
    b"root": "a ROOT file",
    b"PAR1": "a Parquet file",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "compressed with gzip",
    b"PK\x03\x04": "a zip archive",
    b"version https://git-lfs": "a pointer of Git LFS",
    b"<": "a web page",
}
_FORMATS = {
    ".root": b"root",
    ".parquet": b"PAR1",
    ".pq": b"PAR1",
    ".h5": b"\x89HDF",
    ".hdf5": b"\x89HDF",
}
_SAYS = {
    "missing": r"No such file|HTTP 404|\[3011\]",
    "forbidden": r"Permission denied|HTTP 40[13]|\[3010\]|Auth failed",
    "unreachable": r"Cannot connect|Connection (refused|reset|error)|Server ?[Dd]isconnected"
    r"|Socket (error|timeout)|Invalid address|\[FATAL\]|HTTP 50[0-4]",
    "unsupported": r"NotImplemented|UnknownInterpretation|CannotBeAwkward|TypeError"
    r"|/plugin|required filter",
}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Libraries wrap an error in their own."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _other_format(path: str) -> str | None:
    with suppress(OSError), Path(path).open("rb") as file:
        first, expected = file.read(30), _FORMATS.get(Path(path).suffix.lower())
        for beginning, words in _BEGINNINGS.items():
            if expected not in (None, beginning) and first.startswith(beginning):
                return words
    return None


def why_unreadable(path: str, error: Exception, timeout: float | None) -> str:
    """Return a message with the cause and the cure."""
    causes = list(_causes(error))
    # XRootD's errors are plain OSErrors.
    if any(isinstance(x, TimeoutError) or "Operation expired" in str(x) for x in causes):
        limit = "" if timeout is None else f" of {timeout:g} s"
        return (
            f"Cannot read {path}: it timed out, as the server sent nothing within the time-out"
            f"{limit}. Try again later or from another site, or allow a longer time-out."
        )
    # Further paragraphs are the library's advice to programmers.
    reasons = [
        " ".join(f"{type(x).__name__}: {x}".partition("\n\n")[0].split())[:300] for x in causes
    ]
    # A bare number in a message may as well be a range of bytes.
    statuses = [f"HTTP {x.status}" for x in causes if hasattr(x, "status")]
    said = " ".join(reasons + statuses).replace(path, "")
    is_remote = "://" in path

    def says(kind: str) -> bool:
        return bool(re.search(_SAYS[kind], said))

    # fsspec reports whatever goes wrong with a server as a missing file.
    if is_remote and says("unreachable"):
        advice = "Its server fails or cannot be reached: try again later, or from another site."
        reasons.reverse()
    elif any(isinstance(x, PermissionError) for x in causes) or (is_remote and says("forbidden")):
        advice = "You may not read it: check its permissions or, on the grid, your proxy."
    elif any(isinstance(x, FileNotFoundError) for x in causes) or (is_remote and says("missing")):
        advice = "It is missing: check the path."
    elif isinstance(error, IsADirectoryError):
        advice = "It is a folder: give the files in it."
    elif isinstance(error, ImportError):
        advice = "It needs that package: install it."
    elif other := _other_format(path):
        advice = f"It is {other}, which its name does not say: rename, unpack or fetch it."
    elif says("unsupported"):
        advice = (
            "It holds a type or a compression that its reader does not know: write those "
            "branches as plain numbers."
        )
    else:
        advice = "It may be truncated or damaged: check it, or copy it again."
    return f"Cannot read {path} ({reasons[0]}). {advice}"
