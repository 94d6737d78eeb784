import os
import subprocess
import sys


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """numba is left one place for its cache, and that lies below a plain file."""
    (tmp_path / "file").touch()
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file/cache"),
    }
    code = "from jetsieve.kernels.binning import *; print(bin_index(np.ones(1), np.arange(3.0)))"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout == b"[0 1 1]\n", done.stderr
