"""Small ISIC folders of drawings in the real file formats, for testing the plumbing."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from featrace_book import isic
from featrace_book.isic.lesion_figures import draw_lesion

needs_isic = pytest.mark.skipif(not isic.is_present(), reason="FEATRACE_DATA has no isic folder")


def write_isic(folder, count=24, *, masks=True):
    """Every third image is a melanoma, drawn dark. Of each six images, two nevi are one lesion."""
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        name, melanoma = f"ISIC_{number:07}", number % 3 == 0
        image, mask = draw_lesion(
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
