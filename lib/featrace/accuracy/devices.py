"""Choosing torch's device and the precision that is fast on it, and seeding it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from featrace.extras import needing

with needing("torch", "Running a network"):
    import torch


def best_device() -> torch.device:
    """A CUDA device where there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Where it is emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


_GENERATOR_IN_USE = threading.RLock()  # all threads draw from one generator


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator inside the block, and restore it afterwards."""
    with _GENERATOR_IN_USE, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
