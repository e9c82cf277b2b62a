import importlib
import inspect
import pkgutil
import re
import sys
import threading
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from recon import (
    InputError,
    Settings,
    open_result,
    reconstruct,
    reconstruct_accelerations,
    reconstruct_to_file,
)
from recon.device import Placement, array_module, gpu_bytes, gpu_fault
from recon.nufft import Nufft
from recon.plumbing.gpu import say_why_cpu
from recon.simulation import Protocol, simulate_subject
from tests.recon import mock_cupy


@pytest.fixture(autouse=True)
def forget_the_gpu_check():
    gpu_fault.cache_clear()
    say_why_cpu.cache_clear()
    yield
    gpu_fault.cache_clear()


@pytest.fixture(params=["mock", "real"])
def gpu(request, monkeypatch):
    if request.param == "mock":
        mock_cupy.install(monkeypatch)
    elif gpu_fault():
        pytest.skip("no working GPU")


@pytest.fixture(scope="module")
def scan():
    protocol = Protocol(matrix=24, voxel_size_mm=2, coils=3, spokes=300, pulsatile=True)
    return simulate_subject(1, protocol).scan


@pytest.mark.parametrize(
    "settings",
    [
        Settings(accel=2, correct_delays=True, unwrap=True),
        Settings(virtual_coils=2, maps="espirit", frames=2),
        Settings(method="llr", frames=2, iterations=2),
        Settings(method="sense", iterations=1),
    ],
)
def test_the_gpu_gives_the_cpus_result(gpu, scan, settings):
    on_gpu, on_cpu = (reconstruct(scan, replace(settings, device=d)) for d in ("cuda", "cpu"))
    assert on_gpu.attributes["device"] == "cuda"
    for name in ("three_point_input", "magnitude", "angiogram"):
        expected = on_cpu.volumes[name]
        assert np.linalg.norm(on_gpu.volumes[name] - expected) < 1e-2 * np.linalg.norm(expected)


def test_a_cupy_that_fails_to_import_leaves_the_cpu(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise OSError('libcuda.so.1\\nis missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("recon.plumbing.gpu.has_driver", lambda: True)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert array_module("auto") is np
    with pytest.raises(InputError, match=r"cannot be used: OSError: libcuda\.so\.1 is missing"):
        array_module("cuda")


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_gpu_that_miscalculates_is_not_used(monkeypatch, factor):
    mock_cupy.install(monkeypatch)
    adjoint = Nufft.adjoint
    monkeypatch.setattr(Nufft, "adjoint", lambda *arguments: adjoint(*arguments) * factor)
    assert array_module("auto") is np
    with pytest.raises(InputError, match="off the exact sum"):
        array_module("cuda")


def test_auto_says_once_that_there_is_no_driver(monkeypatch, capsys):
    monkeypatch.setattr("recon.plumbing.gpu.has_driver", lambda: False)
    assert array_module("auto") is array_module("auto") is array_module("cpu") is np
    assert capsys.readouterr().err == "Using the CPU: no NVIDIA driver was found.\n"


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("compute_capability", "70", "capability is 7.0"), ("free_bytes", 1e6, "has 0.0 free")],
)
def test_an_old_or_a_small_card_leaves_the_cpu(monkeypatch, capsys, scan, name, value, reason):
    setattr(mock_cupy.install(monkeypatch), name, value)
    assert reconstruct(scan).attributes["device"] == "cpu"
    assert reason in capsys.readouterr().err
    with pytest.raises(InputError, match=reason):
        reconstruct(scan, Settings(device="cuda"))


def test_samples_pass_through_a_card_that_cannot_keep_them(monkeypatch, scan):
    card, reads = mock_cupy.install(monkeypatch), []
    counted = replace(scan, read=lambda *which: reads.append(which) or scan.read(*which))
    kept = reconstruct(counted)
    assert len(reads) == len(scan.spokes)
    card.free_bytes = gpu_bytes(scan, 1, len(scan.spokes) + 5, 1) + 1
    passed = reconstruct(counted)
    assert len(reads) > 2 * len(scan.spokes)
    assert passed.attributes["device"] == "cuda"
    np.testing.assert_array_equal(passed.velocity, kept.velocity)


def test_work_starts_before_the_last_samples_are_read(monkeypatch, scan):
    mock_cupy.install(monkeypatch)
    monkeypatch.setattr("recon.device.UPLOADERS", 1)  # so that the reads come in order
    started = threading.Event()

    def read(encode, coils):
        assert encode == 0 or started.wait(10)
        return scan.read(encode, coils)

    def work(placed, _):
        first = placed.read(0, slice(1, 3)).get()
        started.set()
        return first, placed.read(3, slice(None)).get()

    with Placement(replace(scan, read=read), Settings(), volumes=9) as placement:
        first, last = placement.run(work)
    np.testing.assert_array_equal(first, scan.read(0, slice(1, 3)))
    np.testing.assert_array_equal(last, scan.read(3, slice(None)))


def test_a_damaged_file_is_reported_from_the_upload(monkeypatch, scan):
    def read(encode, coils):
        raise InputError("is damaged")

    mock_cupy.install(monkeypatch)
    with pytest.raises(InputError, match="is damaged"):
        reconstruct(replace(scan, read=read))


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUFFT_ALLOC_FAILED")])
def test_a_card_that_runs_out_of_memory_leaves_the_cpu(monkeypatch, capsys, tmp_path, scan, error):
    def fail(*arguments):
        raise error

    mock_cupy.install(monkeypatch)
    assert gpu_fault() is None
    monkeypatch.setattr(mock_cupy._DeviceTransform, "adjoint", fail)
    reconstruct_to_file(scan, tmp_path / "result.h5")
    with open_result(tmp_path / "result.h5") as result:
        assert result.attributes["device"] == "cpu"
    assert "ran out of memory" in capsys.readouterr().err
    with pytest.raises(type(error)):
        reconstruct(scan, Settings(device="cuda"))


def test_the_card_gets_its_memory_back_between_results(monkeypatch, scan):
    card = mock_cupy.install(monkeypatch)
    for _ in reconstruct_accelerations(scan, [1, 2]):
        assert card.handed_back == ["plans", "pool"]
        card.handed_back.clear()


def test_the_stand_in_offers_only_what_cupy_has():
    cupy = pytest.importorskip("cupy")
    assert all(hasattr(cupy, name) for name in mock_cupy.UFUNCS)
    assert all(hasattr(cupy.ndarray, name) for name in mock_cupy.ATTRIBUTES)
    tables = {"cupy:": mock_cupy.FUNCTIONS, "cupyx.scipy.fft:": mock_cupy.FFTS}
    for home, table in (tables | {"cupy:ndarray.": mock_cupy.METHODS}).items():
        for name, parameters in table.items():
            function = pkgutil.resolve_name(home + name)
            try:
                signature = str(inspect.signature(function))
            except ValueError:  # compiled, with its signature in its docstring
                signature = function.__doc__.splitlines()[0]
            real = re.findall(r"(?:\(|, )\*?(?!self)(\w+)", signature)
            assert real[: len(parameters.split())] == parameters.split(), name


def test_the_benchmark_tells_a_card_that_miscalculates(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("gpu")
    mock_cupy.install(monkeypatch)
    checks = list(islice(benchmark.checks("cuda", 16), 2))
    assert all(map(benchmark.agrees, checks))
    monkeypatch.setattr(mock_cupy._DeviceTransform, "adjoint", lambda *arguments: None)
    assert not any(map(benchmark.agrees, checks))
    assert capsys.readouterr().out.count("FAILED") == 2
