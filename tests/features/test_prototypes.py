import numpy as np
import pytest
from scipy.spatial.distance import cdist

import featrace as ft

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8)
LABELS = np.array(["b", "a"] * 15)


@pytest.mark.parametrize(
    ("center", "shift"), [(True, IMAGES.mean(axis=0)), (False, 0), (IMAGES[0] + 0.5,) * 2]
)
def test_distances_are_cosine_distances_about_the_centre(center, shift):
    distances = ft.features.prototype_distances(
        IMAGES, ft.features.class_prototypes(IMAGES, LABELS), center=center
    )
    means = np.array([IMAGES[1::2].mean(axis=0), IMAGES[::2].mean(axis=0)])
    assert list(distances) == ["a", "b"]
    np.testing.assert_allclose(
        distances, cdist((IMAGES - shift).reshape(30, -1), (means - shift).reshape(2, -1), "cosine")
    )


def test_an_image_at_the_centre_has_no_distance():
    distances = ft.features.prototype_distances(IMAGES, IMAGES[1:3], center=IMAGES[0])
    assert distances.isna().sum(axis=1).tolist() == [2] + [0] * 29


def test_a_prototype_of_another_shape_is_named():
    with pytest.raises(ValueError, match=r"prototypes\['big'\] has shape \(5, 5\)"):
        ft.features.prototype_distances(IMAGES, {"big": np.ones((5, 5))})


@pytest.mark.parametrize("mark", [-1, -100])
def test_rows_without_a_label_have_no_prototype(mark):
    prototypes = ft.features.class_prototypes([[1], [9], [2], [4], [7]], [2, mark, 0, 0, 1])
    assert [(label, *image) for label, image in prototypes.items()] == [(0, 3), (1, 7), (2, 1)]
