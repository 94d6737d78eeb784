"""Timing, and the rows of the tables."""

import math
import os
import re
import time
from importlib.metadata import version
from pathlib import Path


def seconds(function, budget=1.0, warm_up=True):
    """The best of as many calls as fit in `budget` seconds, and of at least two if warmed up."""
    if warm_up:
        function()
    times = []
    while len(times) < 1 + warm_up or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def best_rate(make_call, sizes, budget=0.4):
    """A peer's items a second at whichever batch size suits it best."""
    return max(size / seconds(make_call(size), budget) for size in sizes)


def rounded(value):
    return f"{round(value, 2 - math.floor(math.log10(value))):,.10g}"


def versus(work, unit, ours, peer=None, theirs=None):
    """A row of rates, of which the higher is better."""
    row = [work, f"{rounded(ours)} {unit}/s"]
    return [*row, peer, rounded(theirs), f"{rounded(ours / theirs)}×"] if peer else row


def versus_time(work, ours, peer=None, theirs=None):
    row = [work, f"{rounded(ours)} s"]
    return [*row, peer, f"{rounded(theirs)} s", f"{rounded(theirs / ours)}×"] if peer else row


def peak_megabytes():
    """Of this process. With `getrusage`, a child's count would start from its parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cores():
    return len(os.sched_getaffinity(0))


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((x.split(":")[1].strip() for x in lines if x.startswith("model name")), "CPU")
    simd = " with AVX-512" if any("avx512f" in line for line in lines) else ""
    packages = ", ".join(
        f"{x} {version(x)}" for x in ("numba", "awkward", "uproot", "coffea", "torch")
    )
    return f"{name}{simd}, {cores()} cores; {packages}"
