from types import SimpleNamespace

import pytest
import torch

from accel_study.networks import devices
from recon import InputError
from recon.plumbing import gpu


@pytest.fixture(autouse=True)
def with_a_driver(monkeypatch):
    monkeypatch.setattr(gpu, "has_driver", lambda: True)
    devices.gpu_fault.cache_clear()
    gpu.say_why_cpu.cache_clear()
    yield
    devices.gpu_fault.cache_clear()


def test_a_card_that_pytorch_has_no_code_for_leaves_the_cpu(monkeypatch, capsys):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution on the device")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert devices.choose_device("auto").type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "no kernel image is available for execution" in line
    with pytest.raises(InputError, match="no kernel image"):
        devices.choose_device("cuda")


def test_a_network_that_fills_the_card_goes_on_on_the_cpu(monkeypatch, capsys):
    model = SimpleNamespace(device=torch.device("cuda"), network=None)
    monkeypatch.setattr(devices, "place", lambda _, device: setattr(model, "device", device))

    @devices.on_the_cpu_if_need_be
    def predict(error, model):
        if model.device.type == "cuda":
            raise error
        return "done"

    with pytest.raises(RuntimeError, match="a bug"):
        predict(RuntimeError("a bug"), model)
    assert predict(torch.OutOfMemoryError("CUDA out of memory"), model) == "done"
    assert "ran out of GPU memory" in capsys.readouterr().err
