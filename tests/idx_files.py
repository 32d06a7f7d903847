"""Small generated sets in MNIST's file format, for tests of the plumbing."""

import gzip

import numpy as np

from featrace.accuracy import mnist


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.astype(np.uint8).tobytes()
    )


def contents(seed=0, rows=300):
    """The four files by name. A class is brighter than the one before."""
    rng, labels = np.random.default_rng(seed), np.arange(rows) % 10
    train, test = rng.integers(0, 70, (2, rows, 28, 28)) + 20 * labels[:, None, None]
    return dict(zip(mnist.FILES, map(idx, (train, labels, test, labels)), strict=True))


def write_sets(folder, seed=0):
    for offset, source in enumerate((mnist.MNIST, mnist.FASHION_MNIST)):
        (folder / source.name / "raw").mkdir(parents=True, exist_ok=True)
        for name, content in contents(seed + offset).items():
            (folder / source.name / "raw" / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder
