import numpy as np
import pandas as pd
import pytest
from isic_folder import needs_isic
from scipy.special import ellipe
from skimage.color import rgb2lab

from featrace.accuracy import mnist
from featrace.features import digit_classifier, lesion_features, lesion_table, segment_lesion
from featrace.features.lesion_color import SHADES, overlap
from featrace.features.lesion_shape import mirror_overlap
from featrace.features.lesions import LESION_FEATURES
from featrace_book import isic
from featrace_book.isic.lesion_figures import draw_lesion

OF_THE_OUTLINE = ["asymmetry", "border", "rotation", "random_symmetry"]
BLUE, GREEN, YELLOW = (20, 110, 200), (30, 160, 90), (235, 220, 20)


def measure(**options):
    return lesion_features(*draw_lesion(**options))


@pytest.mark.parametrize("radius", [12, 30, 70])
def test_a_disc(radius):
    features = measure(radius=radius)
    assert features["border"] == pytest.approx(1, abs=0.02)
    assert features["asymmetry"] < 0.05
    assert features["random_symmetry"] > 0.93


@pytest.mark.parametrize("angle", [-70, -20, 0, 45, 85])
def test_an_ellipse(angle):
    features = measure(stretch=2, angle=angle)
    perimeter = 4 * 2 * ellipe(1 - 1 / 4)  # with semi-axes 2 and 1
    assert features["border"] == pytest.approx(perimeter**2 / (4 * np.pi * 2 * np.pi), abs=0.02)
    assert features["rotation"] == pytest.approx(angle, abs=0.5)
    assert features["asymmetry"] < 0.03


def test_an_ellipse_mirrored_about_a_diagonal():
    shared = 4 * 2 * np.arctan(1 / 2)  # by two crossed ellipses with semi-axes 2 and 1
    expected = shared / (2 * 2 * np.pi - shared)
    assert mirror_overlap(draw_lesion(stretch=2)[1], 45) == pytest.approx(expected, abs=0.015)


def test_a_star():
    bearing = np.linspace(0, 2 * np.pi, 5000)
    outline = (1 + 0.25 * np.cos(6 * bearing)) * np.exp(1j * bearing)
    expected = np.abs(np.diff(outline)).sum() ** 2 / (4 * np.pi * np.pi * (1 + 0.25**2 / 2))
    assert measure(points=6, radius=55)["border"] == pytest.approx(expected, rel=0.05)


def test_a_triangle_has_one_axis_of_symmetry():
    # Tall, so that the axes are upright. Upside down about its centroid, a triangle keeps 2/3 of its area.
    rows, columns = np.indices((160, 160))
    mask = (np.abs(columns - 79.5) <= (rows - 5) / 3) & (rows < 155)
    features = lesion_features(np.zeros((160, 160, 3)), mask)
    assert features["asymmetry"] == pytest.approx(1 - (1 + 1 / 2) / 2, abs=0.015)


@pytest.mark.parametrize(("radius", "angle"), [(40, 37), (40, 120), (24, 0), (52, 200)])
def test_turning_and_scaling_change_only_the_rotation(radius, angle):
    original, copy = measure(lopsided=0.2, radius=40), measure(lopsided=0.2, radius=radius, angle=angle)
    assert original["asymmetry"] > 0.15
    assert copy["asymmetry"] == pytest.approx(original["asymmetry"], abs=0.02)
    assert copy["border"] == pytest.approx(original["border"], rel=0.03)
    assert (copy["rotation"] - original["rotation"] - angle + 90) % 180 == pytest.approx(90, abs=1.5)


@pytest.mark.parametrize("count", range(1, 7))
def test_colors_are_counted(count):
    assert measure(colors=[shades[0] for shades in SHADES.values()][-count:])["colors"] == count


def test_a_speck_and_a_tint_add_no_color():
    image, mask = draw_lesion(colors=[(195, 145, 105), (85, 52, 38)])
    image[78:84, 100:106] = (205, 85, 85)
    assert lesion_features(image, mask)["colors"] == 2
    assert lesion_features(image * [1, 0.75, 0.9] / 255, mask)["colors"] == 2


@pytest.mark.parametrize("skin", [(240, 205, 175), (150, 105, 75)])
def test_skin_color_ignores_dark_corners_and_patches(skin):
    image, mask = draw_lesion(skin=skin, radius=25, patch=BLUE)
    rows, columns = np.indices(mask.shape)
    image[(np.hypot(rows - 80, columns - 106) > 70) & (columns < 140)] = 8
    lightness, _, yellow = rgb2lab(np.array(skin) / 255)
    expected = np.degrees(np.arctan((lightness - 50) / yellow))
    assert lesion_features(image, mask)["skin_color"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("patch", [None, BLUE, GREEN, YELLOW])
def test_patches_are_detected_unless_annotated(patch):
    image, mask = draw_lesion(patch=patch, radius=25)
    present = patch is not None
    assert lesion_features(image, mask, {"patches": np.nan})["patches"] == present
    assert lesion_features(image, mask, {"patches": not present})["patches"] == (not present)


def test_a_blue_lesion_is_no_patch():
    assert measure(colors=[(60, 90, 160)])["patches"] == 0


@pytest.mark.parametrize("full", [False, True])
def test_empty_and_full_masks_have_no_outline(full):
    image, mask = draw_lesion()
    features = pd.Series(lesion_features(image, np.full(mask.shape, full)))
    assert features[OF_THE_OUTLINE].isna().all()
    assert features[["colors", "skin_color"]].isna().tolist() == [not full, full]


def test_the_largest_part_counts_with_its_holes_filled():
    image, mask = draw_lesion(stretch=1.5, angle=30)
    ragged = mask.copy()
    ragged[2:14, 2:40], ragged[75:85, 100:110] = True, False
    whole, parts = (pd.Series(lesion_features(image, each))[OF_THE_OUTLINE] for each in (mask, ragged))
    assert parts.equals(whole)


def test_the_random_axis_follows_the_id_and_the_seed():
    def symmetry(name, seed=0):
        return lesion_features(*draw_lesion(stretch=2), {"isic_id": name}, seed=seed)["random_symmetry"]

    assert symmetry("ISIC_1") == symmetry("ISIC_1")
    assert len({symmetry("ISIC_1"), symmetry("ISIC_2"), symmetry("ISIC_1", seed=1)}) == 3


@pytest.mark.skipif(not mnist.is_present(mnist.MNIST), reason="FEATRACE_DATA has no MNIST")
def test_a_thin_upright_mask_reads_as_a_one():
    digits = mnist.load()
    classifier = digit_classifier(digits.train_images[:10000], digits.train_labels[:10000], epochs=2)
    drawing = draw_lesion(radius=22, stretch=7, angle=85)
    assert lesion_features(*drawing, digit_classifier=classifier)["mnist_class"] == "1"


def test_the_table_keeps_what_is_unknown_missing():
    metadata = pd.DataFrame(
        {"age": [40, None], "sex": ["male", None], "structures": [0, None]}, ["ISIC_0000017", "holiday"]
    )
    table = lesion_table([draw_lesion(), (draw_lesion(stretch=2, angle=30)[0], None)], metadata)
    assert tuple(table.columns) == LESION_FEATURES
    assert table.iloc[0][["age", "sex", "structures", "isic_id"]].tolist() == [40, "male", 0, 17]
    assert table.iloc[1][["age", "sex", "structures", "isic_id", "mnist_class"]].isna().all()
    assert table.loc["holiday", "rotation"] == pytest.approx(30, abs=2)


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (np.zeros((9, 9)), None, "image must be RGB"),
        (np.linspace(-2, 1, 243).reshape(9, 9, 3) ** 3, None, "standardised"),
        (np.full((9, 9, 3), np.nan), None, "NaN"),
        (np.zeros((9, 9, 3)), np.zeros((8, 9)), "mask must have the image's height and width"),
    ],
)
def test_bad_pictures_are_named(image, mask, message):
    with pytest.raises(ValueError, match=f"ISIC_1: .*{message}"):
        lesion_table([(image, mask)], pd.DataFrame(index=["ISIC_1"]))


@pytest.mark.parametrize("count", [1, 3])
def test_the_table_needs_a_picture_per_row(count):
    with pytest.raises(ValueError, match="metadata has 2 rows"):
        lesion_table([draw_lesion(shape=(20, 20), radius=5)] * count, pd.DataFrame(index=["a", "b"]))


def test_segmentation_passes_over_hair_patches_and_corners():
    image, mask = draw_lesion(lopsided=0.1, patch=BLUE)
    image[60:62], image[:25, :25] = 20, 5
    assert overlap(segment_lesion(image), mask) > 0.8
    assert not segment_lesion(np.full((40, 40, 3), 0.7)).any()


@needs_isic
def test_segmentation_agrees_with_real_masks():
    table = isic.load().dropna(subset="mask")
    if len(table) < 60:
        pytest.skip("the isic folder has too few masks")
    pairs = isic.pictures(table.sample(60, random_state=0))
    assert np.median([overlap(segment_lesion(image), mask) for image, mask in pairs]) > 0.7
