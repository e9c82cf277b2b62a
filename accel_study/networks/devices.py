"""Where a network runs, and at what precision."""

import torch
from torch import nn

from recon.plumbing.errors import InputError


def choose_device(name: str) -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be one of auto, cpu, cuda, not {name!r}")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device cuda: PyTorch finds no GPU, or was installed without CUDA")
    return torch.device("cpu")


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
