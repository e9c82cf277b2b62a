"""Where a network runs, and at what precision."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import nn

from recon.plumbing import gpu
from recon.plumbing.errors import InputError, is_out_of_memory

Prediction = TypeVar("Prediction", bound=Callable[..., Any])
CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be one of auto, cpu, cuda, not {name!r}")
    if name == "cpu":
        return CPU
    if not (fault := gpu_fault()):
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"device cuda cannot be used: {fault}")
    gpu.say_why_cpu(fault)
    return CPU


@cache
def gpu_fault() -> str | None:
    """Say why PyTorch cannot use the GPU, or return None if it convolves there."""
    if not gpu.has_driver():
        return gpu.NO_DRIVER
    if not torch.backends.cuda.is_built():
        return "PyTorch was installed without CUDA"
    try:
        # A card that is too old for this build still counts as available, so it has to be tried.
        ones = torch.ones(1, 1, 3, 3, 3, device="cuda")
        total = nn.functional.conv3d(ones, ones).item()
    except RuntimeError as failure:
        return f"PyTorch cannot use the GPU: {gpu.describe(failure)}"
    return None if total == 27 else "PyTorch miscalculates on the GPU"


def on_the_cpu_if_need_be(predict: Prediction) -> Prediction:
    """Make `predict(data, model, ...)` move its model to the CPU if the card runs out of memory.

    It also hands back what PyTorch holds unused, since CuPy has a pool of its own.
    """

    @wraps(predict)
    def guarded(data: Any, model: Any, *arguments: Any, **options: Any) -> Any:
        if model.device != CPU:
            try:
                return predict(data, model, *arguments, **options)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            finally:
                torch.cuda.empty_cache()
            gpu.say_why_cpu("the network ran out of GPU memory")
            place(model.network, CPU)
            torch.cuda.empty_cache()
        return predict(data, model, *arguments, **options)

    return cast(Prediction, guarded)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Tell whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, mixed_precision: bool = True) -> torch.autocast:
    """A context that convolves in bfloat16 if that is wanted and the hardware gains from it."""
    enabled = mixed_precision and has_fast_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def place(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network to `device`, with channels innermost as the fast convolutions want them."""
    return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
