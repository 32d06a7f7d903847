import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.data import astronaut

from featrace.features import embedding_slices, image_features, text_features

PHOTO = astronaut()[::8, ::8]


def changed(edit):
    image = PHOTO / 255
    edited = edit(image)
    table = image_features(np.array([PHOTO / 255, image if edited is None else edited]))
    return table.iloc[1] - table.iloc[0]


def tag(image):
    image[-8:, -8:] = 1


def frame(image):
    image[:8] = image[-8:] = image[:, :8] = image[:, -8:] = 0


@pytest.mark.parametrize(
    ("edit", "rises", "falls"),
    [
        (tag, "brightness, bottom right corner", "contrast, bottom right corner"),
        (frame, "dark border", "brightness, left edge"),
        (lambda image: image * [0.7, 0.7, 1], "blueness", "redness"),
        (lambda image: gaussian_filter(image, (1, 1, 0)) + 0.1, "brightness", "sharpness"),
        (lambda image: 0.3 + image / 3, "darkest point", "contrast"),
    ],
)
def test_a_measure_moves_as_its_name_says(edit, rises, falls):
    change = changed(edit)
    assert change[rises] > 0.02 and change[falls] < -0.02


def test_a_tag_changes_its_own_corner_only():
    assert not changed(tag).filter(regex="^brightness, (top|left|centre)").any()


def test_noise_is_measured_as_its_deviation():
    images = 0.5 + 0.05 * np.random.default_rng(0).standard_normal((3, 100, 100))
    assert image_features(images)["noise"].tolist() == pytest.approx([0.05] * 3, rel=0.1)


def test_every_form_of_the_images_gives_the_same_table(tmp_path):
    images = np.array([PHOTO, PHOTO[::-1] // 2])
    paths = [tmp_path / f"{index}.png" for index in range(2)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    tensor = torch.tensor(images).permute(0, 3, 1, 2)
    forms = [images / 255, images * 1.0, images.astype(np.uint16) * 257, tensor, list(tensor / 255)]
    forms += [paths, list(map(str, paths)), map(Image.fromarray, images)]
    for form in forms:
        pd.testing.assert_frame_equal(image_features(form), image_features(images), atol=2e-3)


def test_sizes_and_colours_are_there_only_if_they_vary():
    grey = PHOTO[..., 0]
    assert not {"width", "aspect", "redness"} & set(image_features([grey, grey]))
    mixed = image_features([grey, PHOTO[:32], astronaut()], regions=False)
    assert mixed["aspect"].tolist() == [1, 2, 1]
    assert mixed["saturation"][0] == 0 < mixed["saturation"][1]
    assert mixed["brightness"][2] == pytest.approx(astronaut().mean() / 255, abs=1e-3)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (PHOTO, r"has shape \(64, 64, 3\)"),
        (np.zeros((5, 784)), "must be .n, height, width"),
        ("photos", "pass the list of its files"),
        ([], "holds no image"),
        ([PHOTO, None], "Image 1 must be a path"),
        ([np.full((8, 8), np.nan)], "Image 0 holds NaN"),
        ([__file__], "is not a readable image"),
    ],
)
def test_bad_images_are_named(images, message):
    with pytest.raises(ValueError, match=message):
        image_features(images)


def test_texts_get_their_words_and_their_manner():
    texts = pd.Series(
        ["A dog isn\N{RIGHT SINGLE QUOTATION MARK}t HERE?", "a dog runs.", None, "狗在跑"], list("wxyz")
    )
    table = text_features(texts, ["the dog is here", "", "", "狗"], least_texts=1)
    assert table.index.tolist() == list("wxyz")
    assert table["length"].tolist() == [4, 3, 0, 3]
    assert table["negation"].tolist() == table["question mark"].tolist() == [True, False, False, False]
    assert table["overlap"].tolist() == pytest.approx([0.5, 0, 0, 1 / 3])
    assert table["capitals"]["w"] == pytest.approx(5 / 17)
    assert table["pair: a dog"].tolist() == [1, 1, 0, 0]
    assert table["word: 狗"].dtype == pd.SparseDtype(np.uint8, 0)


def test_rare_words_are_left_out_and_other_texts_can_get_the_same_columns():
    table = text_features(["a dog", "a cat", "a dog"], least_texts=2)
    assert set(table.filter(like=":")) == {"word: a", "word: dog", "pair: a dog"}
    other = text_features(["the dog"], terms=table.columns)
    assert other.columns.equals(table.columns)
    assert other.filter(like=":").sum().to_dict() == {"word: a": 0, "word: dog": 1, "pair: a dog": 0}
    assert not len(text_features(["", "?"]).filter(like=":").columns)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["a text"], "single one"), ([["a", 1]], "row 1 has 1"), ([["a"], ["a", "b"]], "other has 2")],
)
def test_bad_texts_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        text_features(*arguments)


def test_slices_recover_clusters_and_show_their_typical_rows():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [150, 100, 50])
    embeddings = 6 * rng.standard_normal((3, 40))[kind] + rng.standard_normal((300, 40))
    slices = embedding_slices(torch.tensor(embeddings), directions=2, clusters=3)
    for index in range(3):
        assert (slices[f"cluster {index + 1}"] == (kind == index)).all()
        assert set(kind[slices.attrs["typical"][f"cluster {index + 1}"]]) == {index}
    assert slices.attrs["typical"]["direction 1"][0] == slices["direction 1"].argmax()
