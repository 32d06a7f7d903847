"""Small ISIC folders of drawings in the real file formats, for testing the plumbing."""

import gzip

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from featrace.datasets import isic, mnist

needs_isic = pytest.mark.skipif(not isic.is_present(), reason="FEATRACE_DATA has no isic folder")


def write_isic(folder, count=24, *, masks=True):
    """Every third image is a melanoma, drawn dark. Of each six images, two nevi are one lesion."""
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        name, melanoma = f"ISIC_{number:07}", number % 3 == 0
        image, mask = isic.draw_lesion(
            radius=rng.uniform(8, 13),
            stretch=rng.uniform(1, 2),
            angle=rng.uniform(0, 180),
            colors=[(35, 27, 27) if melanoma else (170, 120, 85)],
            shape=(48, 64),
        )
        Image.fromarray(image).save(folder / "images" / f"{name}.jpg")
        if masks:
            Image.fromarray(mask).save(folder / "masks" / f"{name}_segmentation.png")
        rows.append(
            {
                "isic_id": name,
                "diagnosis": "melanoma" if melanoma else "nevus",
                "age_approx": rng.integers(20, 80),
                "sex": rng.choice(["female", "male"]),
                "lesion_id": f"L{number // 6}" if number % 6 in (1, 2) else None,
                "collection": "early" if number < count / 2 else "late",
            }
        )
    pd.DataFrame(rows).to_csv(folder / "metadata.csv", index=False)
    return folder


def write_noise_as_mnist(data_folder):
    """Files in MNIST's format. Loading them warns that they are not the official ones."""
    rng, raw = np.random.default_rng(0), data_folder / "MNIST" / "raw"
    raw.mkdir(parents=True)
    images, labels = rng.integers(256, size=(50, 28, 28), dtype=np.uint8), np.arange(50, dtype=np.uint8) % 10
    for name, array in zip(mnist.FILES, [images, labels] * 2, strict=True):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (raw / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
