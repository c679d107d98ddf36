"""The device and its arithmetic."""

import logging
import os
from functools import cache

import torch

from fsdet.errors import UserError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"The device {name!r} is not auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"PyTorch sees no device {name} here. Use cpu.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def gpu_memory(device: torch.device) -> tuple[int, int]:
    """Free and total bytes. What PyTorch keeps for reuse counts as free."""
    free, total = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device), total


def is_fast_gpu(device: torch.device) -> bool:
    """Whether graphs and fused kernels are wanted there. No GPU has run them, so users opt in."""
    return device.type == "cuda" and os.environ.get("FSDET_FAST_GPU") == "1"


def uses_triton(device: torch.device) -> bool:
    return is_fast_gpu(device) and _has_triton(device)


@cache
def _has_triton(device: torch.device) -> bool:
    """It comes with PyTorch for CUDA, and needs a C compiler."""
    if torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        import triton

        triton.runtime.driver.active.get_current_target()  # builds its launcher
    except Exception as error:
        logging.getLogger(__name__).warning("Without Triton, the GPU is slower: %s", error)
        return False
    return True
