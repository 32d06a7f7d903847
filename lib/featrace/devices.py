"""Where torch computes, and its random state there."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from featrace.base.extras import needing

with needing("torch", "Running a network"):
    import torch

_GENERATORS_IN_USE = threading.RLock()  # all threads draw from the same ones


def best_device(device: str | None = None) -> torch.device:
    """The ``device`` that was named, or the one in ``FEATRACE_DEVICE``, or else the first that works of CUDA,
    Apple's MPS and the CPU.
    """
    name = str(device or os.environ.get("FEATRACE_DEVICE") or "auto").strip().lower()
    if name != "auto":
        if problem := _problem(name):
            raise ValueError(
                f"The device {name!r} cannot be used: {problem} Try cpu, cuda, cuda:1, mps or auto."
            )
        return torch.device(name)
    for name, present in {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
    }.items():
        if present and not _problem(name):
            return torch.device(name)
        if present:
            warnings.warn(f"The device {name!r} is not used: {_problem(name)}", stacklevel=1)
    return torch.device("cpu")


@cache
def _problem(name: str) -> str:
    """torch lists a card that its kernels no longer support, so only computing shows whether it works."""
    try:
        torch.ones(2, device=name).mul(2).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return f"{str(error).splitlines()[0].rstrip('.')}."
    return ""


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Where it is emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generators inside the block, on the CPU and any GPU in use, and then restore them."""
    with _GENERATORS_IN_USE, torch.random.fork_rng(devices=[]), ExitStack() as restoring:
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            restoring.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            torch.cuda.manual_seed_all(seed)
        if torch.backends.mps.is_available():
            restoring.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        yield
