import os
import subprocess
import sys
from types import SimpleNamespace

from numba.core.caching import IndexDataCacheFile

from jetsieve.kernels.compile import with_safe_cache
from jetsieve.kernels.jagged import _compact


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


def test_two_nodes_that_cache_a_kernel_at_once_keep_their_own_code(tmp_path):
    """Both read the empty index before either writes, and the first's index is the last."""
    nodes = []
    for _ in range(2):
        files = IndexDataCacheFile(str(tmp_path), "kernel", source_stamp=1)
        with_safe_cache(SimpleNamespace(_cache=SimpleNamespace(_cache_file=files)))
        files._load_index = dict
        nodes.append(files)
    nodes[0].save("avx2", "code for avx2")
    index = (tmp_path / "kernel.nbi").read_bytes()
    nodes[1].save("avx512", "code for avx512")
    (tmp_path / "kernel.nbi").write_bytes(index)
    assert IndexDataCacheFile(str(tmp_path), "kernel", 1).load("avx2") == "code for avx2"


def test_our_kernels_have_such_a_cache():
    files = _compact._cache._cache_file
    assert files._data_name(1) != files._data_name(1)
