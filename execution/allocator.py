"""Memory that one chunk frees is kept for the next."""

import ctypes
import functools

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""As glibc's `mallopt` numbers them."""


@functools.cache
def keep_freed_memory() -> None:
    """Let the process keep up to 256 MB of it.

    By default glibc hands a chunk's arrays back to the system, which then has to map and clear
    them again, page by page. That takes a sixth of the pile-up job's time, and more on Dask's
    workers, which are set to hand back everything at once.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 256 * 2**20)
