"""This Python's packages as an archive, for jobs whose own Python lacks them."""

import site
import sys
import sysconfig
import tarfile
from importlib.metadata import distribution
from pathlib import Path

_ONLY_FOR_GPUS = ("nvidia", "triton", "cupy")
"""They are most of an environment that has them."""


def pack_environment(path: Path, with_gpu_libraries: bool) -> int:
    """Write the archive, and return the MB that it takes when unpacked.

    A conda environment goes whole, with its interpreter. Of any other, the archive has the
    packages that are installed in it, and not those of an image that it is built on.
    """
    prefix, size = Path(sys.prefix), 0
    packages = Path(sysconfig.get_path("purelib"))
    ours = Path(__file__).parents[1]
    if ours.parent == Path(site.getusersitepackages()):
        packages = ours.parent
    top = prefix if (prefix / "conda-meta").is_dir() else packages
    within = packages.relative_to(top) if packages.is_relative_to(top) else None

    def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal size
        name = Path(member.name)
        if name.parent == within:
            if name.name.startswith("__editable__"):
                return None
            if name.name.startswith(_ONLY_FOR_GPUS) and not with_gpu_libraries:
                return None
        size += member.size
        return member

    # Libraries compress about as well at the quickest level, in a fifth of the time.
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for entry in sorted(top.iterdir()):
            archive.add(entry, entry.name, filter=wanted)
        if ours.parent != packages:
            # An editable install is only a pointer, and a checkout's folders are links.
            archive.dereference = True
            archive.add(ours, str((within or Path()) / ours.name), filter=wanted)
            if not any(packages.glob("jetsieve-*.dist-info")):
                archive.add(_metadata_folder(), str((within or Path()) / _metadata_folder().name))
    return size // 10**6


def _metadata_folder() -> Path:
    ours = distribution("jetsieve")
    (name,) = (x for x in ours.files or () if x.name in ("METADATA", "PKG-INFO"))
    return Path(str(ours.locate_file(name))).parent
