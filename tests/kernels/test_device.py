"""The choice of device, with a stand-in for CuPy."""

import logging
import sys
import types

import pytest

import jetsieve as js
from jetsieve.kernels import device


@pytest.fixture
def gpu_without_a_library(monkeypatch):
    def fail(*_):
        raise ImportError("libnvrtc.so.13: cannot open shared object file")

    runtime = types.SimpleNamespace(getDeviceCount=lambda: 1, CUDARuntimeError=OSError)
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime), zeros=fail)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(device, "require_extra", lambda *_: None)
    device._gpu_title.cache_clear()
    yield
    device._gpu_title.cache_clear()


@pytest.mark.usefixtures("gpu_without_a_library")
def test_a_gpu_that_cannot_compute_is_refused_and_auto_says_that_it_passed_it_over(caplog):
    with pytest.raises(js.InputError, match=r"libnvrtc.*cuda12"):
        device.get_device("cuda")
    with caplog.at_level(logging.WARNING):
        assert device.get_device("auto").name == "cpu"
    assert "libnvrtc" in caplog.text
