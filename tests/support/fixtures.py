"""Fixtures of the quick tests and the tests of processes."""

import os
from pathlib import Path

import pytest

from support.hardware import Macmon, Nvml, compile_library


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    compile_library("nvml.c", folder / "new" / "libnvidia-ml.so.1")
    compile_library("nvml.c", folder / "old" / "libnvidia-ml.so.1", "-DOLD_DRIVER")
    for name in ("mac", "mount", "no_cgroup"):
        compile_library(f"{name}.c", folder / f"{name}.so")
    return folder


@pytest.fixture(autouse=True)
def no_real_devices(monkeypatch):
    """The tests of a real GPU are in tests/gpu."""
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def nvml(libraries, monkeypatch, clean_surroundings):
    """Processes that the test starts find two NVIDIA boards."""
    driver = Nvml()
    monkeypatch.setenv("NVML_STAND_IN", str(driver.folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries / "new"), prepend=os.pathsep)
    return driver


@pytest.fixture
def macmon(monkeypatch, clean_surroundings):
    stand_in = Macmon()
    monkeypatch.setenv("MACMON_STAND_IN", str(stand_in.folder))
    monkeypatch.setenv("RUNVITALS_MACMON", str(stand_in.program))
    return stand_in


@pytest.fixture
def mac(libraries, monkeypatch, clean_surroundings):
    """Processes that the test starts take this machine for a Mac with a limit of 17.76 GiB."""
    monkeypatch.setenv("LD_PRELOAD", str(libraries / "mac.so"))
    monkeypatch.setenv("RUNVITALS_SOURCE", "psutil")
    monkeypatch.setenv("MAC_WORKING_SET", "19069665280")


@pytest.fixture
def hung_mount(libraries, monkeypatch, clean_surroundings):
    """A file. While it exists, the working folder's filesystem does not answer."""
    switch = Path("hangs").absolute()
    switch.touch()
    monkeypatch.setenv("LD_PRELOAD", str(libraries / "mount.so"))
    monkeypatch.setenv("MOUNT_HANGS", str(switch))
    return switch


@pytest.fixture
def no_cgroup(libraries, monkeypatch):
    """Processes that the test starts see no cgroup, and so nothing of the tests beside them."""
    monkeypatch.setenv("LD_PRELOAD", str(libraries / "no_cgroup.so"))


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", f"{tmp_path}-cache")
