"""Choosing a device and a precision, and keeping a CPU's memory in hand."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from trainer.errors import ModelError
from trainer.settings import Precision

logger = logging.getLogger(__name__)
TOO_SMALL = "device: out of memory on a single sentence; free some, or --set device=cpu"
MOST_SIDE_BY_SIDE = 4  # batches; more would only wait for their turn at Python


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and _has_kernels() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"device: there is no {name} on this machine; use auto or cpu")
    # cuDNN's attention compiles a kernel for each new shape, and every batch has another.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return device


@cache
def _has_kernels() -> bool:
    """A torch that was not built for this GPU, such as a V100, finds it but can't use it."""
    try:
        return bool((torch.ones(1, device="cuda") + 1).item())
    except RuntimeError as error:
        logger.warning(
            "using the CPU, since torch can't use this GPU: %s", str(error).split("\n")[0]
        )
        return False


def uses_bf16(device: torch.device, precision: Precision) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def side_by_side[Batch, Result](
    work: Callable[[Batch], Result], batches: Sequence[Batch], device: torch.device
) -> list[Result]:
    """A CPU's threads get more done on a batch each than on sharing every small product."""
    threads = torch.get_num_threads()
    workers = min(len(batches), threads, MOST_SIDE_BY_SIDE)
    if device.type != "cpu" or workers < 2:
        return [*map(work, batches)]
    pool = ThreadPoolExecutor(workers, "batch", torch.set_num_threads, (threads // workers,))
    try:
        return [*pool.map(work, batches)]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the last call sets what later threads start with


def keep_few_kernels() -> None:
    """oneDNN compiles a kernel for each shape, and nearly every batch has shapes of its own.

    It and torch would each keep 1,024, scattered over the heap, where they stop freed tensors from
    merging into room for new ones. Both read their limit when they first multiply.
    """
    for limit in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(limit, "32")  # a pass uses about a dozen


def return_freed_memory() -> None:
    """Between kinds of work, since the gaps that one leaves in the heap seldom suit the next."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_memory() -> None:
    """glibc unmaps each large tensor when it is freed, and the next step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
