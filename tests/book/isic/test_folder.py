import tracemalloc

import numpy as np
import pandas as pd
import pytest
from isic_folder import needs_isic, write_isic
from PIL import Image

from featrace_book import isic
from featrace_book.isic import images
from featrace_book.isic.lesion_figures import draw_lesion
from featrace_book.isic.metadata import STRUCTURES


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_CACHE", str(tmp_path / "cache"))
    return write_isic(tmp_path / "isic")


def test_images_masks_and_labels_are_joined(folder):
    (folder / "masks" / "ISIC_0000004_segmentation.png").unlink()
    (folder / "images" / "ISIC_0000003.jpg").rename(folder / "ISIC_0000003_downsampled.JPG")
    Image.new("RGB", (4, 4)).save(folder / "ISIC_0000003_superpixels.png")
    table = isic.load(folder)
    assert table["melanoma"].tolist() == [True, False, False] * 8
    assert table.loc["ISIC_0000003", "image"].endswith("_downsampled.JPG")
    assert table.index[table["mask"].isna()].tolist() == ["ISIC_0000004"]
    assert table["lesion"].tolist()[:4] == ["ISIC_0000000", "L0", "L0", "ISIC_0000003"]


def test_missing_and_unlisted_images_are_named(folder):
    (folder / "images" / "ISIC_0000005.jpg").rename(folder / "images" / "ISIC_0000099.jpg")
    (folder / "images" / "ISIC_0000006.jpg").unlink()
    (folder / "images" / "ISIC_0000006.jpg").symlink_to(folder / "gone")
    with pytest.warns(UserWarning, match="Left out") as caught:
        assert len(isic.load(folder)) == 22
    assert "'ISIC_0000005', 'ISIC_0000006'" in str(caught[0].message)
    assert "no metadata file lists: 'ISIC_0000099'" in str(caught[1].message)
    assert isic.missing_images(folder) == ["ISIC_0000005", "ISIC_0000006"]


@pytest.mark.parametrize(
    "name", ["metadata.2024.01.csv", "ham.v2_metadata.tsv", "metadata.csv.gz", "metadata"]
)
def test_a_table_is_found_under_any_name_with_metadata_in_it(folder, name):
    pd.DataFrame({"isic_id": ["ISIC_0000000"], "patches": [1]}).to_csv(folder / name, index=False)
    for other in ("._metadata.csv", "metadata.csv.bak", "GroundTruth.zip"):
        (folder / other).write_bytes(bytes(10))
    assert isic.load(folder)["patches"].sum() == 1


def test_an_incomplete_folder_says_what_to_do(folder):
    with pytest.raises(FileNotFoundError, match=r"has no images.*isic image download"):
        isic.load(folder / "nowhere")
    with pytest.raises(FileNotFoundError, match="has no metadata file"):
        isic.load(folder / "images")
    (folder / "metadata.csv").write_text("image,age\n" + "".join(f"ISIC_{n:07},50\n" for n in range(24)))
    with pytest.raises(ValueError, match="GroundTruth"):
        isic.load(folder)


def test_thumbnails_are_decoded_once_and_again_after_a_change(folder, monkeypatch):
    paths, decode, decoded = isic.load(folder)["image"], images._decode, []
    monkeypatch.setattr(images, "_decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    first, second = (isic.thumbnails(paths, 32)[0] for _ in range(2))
    assert len(decoded) == 24
    assert second.shape == (24, 32, 32, 3)
    np.testing.assert_allclose(first[:2, 16, 16], [(35, 27, 27), (170, 120, 85)], atol=8)
    Image.new("RGB", (50, 40), "white").save(paths.iloc[0])
    assert isic.thumbnails(paths, 32)[0][0].min() == 255


def test_a_cache_that_is_cut_short_is_made_again(folder, tmp_path):
    paths = isic.load(folder)["image"]
    whole = np.array(isic.thumbnails(paths, 32)[0])
    (cache,) = (tmp_path / "cache").rglob("*.npy")
    cache.write_bytes(cache.read_bytes()[:5000])
    np.testing.assert_array_equal(isic.thumbnails(paths, 32)[0], whole)


def test_memory_does_not_grow_with_the_number_of_images(folder):
    paths = pd.concat([isic.load(folder)["image"]] * 10)
    tracemalloc.start()
    pixels = isic.thumbnails(paths, 128)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 2


def test_unreadable_images_are_named_every_time(folder):
    cut, empty = (folder / "images" / f"ISIC_000000{number}.jpg" for number in (1, 7))
    cut.write_bytes(cut.read_bytes()[:-100])
    empty.write_bytes(b"")
    for _ in range(2):
        with pytest.warns(UserWarning, match="'ISIC_0000001.jpg', 'ISIC_0000007.jpg'"):
            readable = isic.thumbnails(isic.load(folder)["image"], 32)[1]
        assert np.flatnonzero(~readable).tolist() == [1, 7]


def test_an_unreadable_mask_counts_as_absent(folder):
    (folder / "masks" / "ISIC_0000001_segmentation.png").write_text("no picture")
    with pytest.warns(UserWarning, match="ISIC_0000001_segmentation.png"):
        masks = [mask for _, mask in isic.pictures(isic.load(folder)[:3])]
    assert [mask is None for mask in masks] == [False, True, False]


@pytest.mark.parametrize("white", [1, 255])
def test_full_size_files_shrink_and_keep_their_shape(tmp_path, white):
    image, mask = draw_lesion(radius=200, shape=(800, 1200))
    Image.fromarray(image).save(tmp_path / "image.jpg")
    Image.fromarray(mask.astype(np.uint8) * white).save(tmp_path / "mask.png")
    small = isic.read_image(tmp_path / "image.jpg")
    assert small.shape == (160, 240, 3)
    assert isic.read_mask(tmp_path / "mask.png", small.shape).sum() == pytest.approx(np.pi * 40**2, rel=0.02)


def test_structures_come_from_the_challenges_masks(folder):
    blank, marked = np.zeros((2, 400, 400), np.uint8)
    marked[7, 7] = 255
    for name in STRUCTURES:
        Image.fromarray(blank if name == "streaks" else marked).save(
            folder / f"ISIC_0000000_attribute_{name}.png"
        )
    Image.fromarray(marked).save(folder / "ISIC_0000001_attribute_globules.png")
    isic.structure_table(folder).to_csv(folder / "structures_metadata.csv")
    np.testing.assert_array_equal(isic.load(folder)["structures"][:3], [4, np.nan, np.nan])
    with pytest.raises(FileNotFoundError, match="has no masks named like"):
        isic.structure_table(folder / "images")


def check_split(labels, lesions, parts):
    assert (parts.groupby(lesions).nunique() == 1).all()
    shares = pd.crosstab(labels, parts, normalize="index")[list(isic.PARTS)]
    np.testing.assert_allclose(shares, [[0.7, 0.1, 0.2]] * 2, atol=0.01)


def test_the_split_keeps_lesions_whole_and_ignores_the_order():
    lesions = pd.Series(np.random.default_rng(0).integers(2000, size=5000))
    labels = lesions % 7 == 0
    parts = isic.split_by_lesion(labels, lesions)
    check_split(labels, lesions, parts)
    assert isic.split_by_lesion(labels[::-1], lesions[::-1]).sort_index().equals(parts)
    assert not isic.split_by_lesion(labels, lesions, seed=1).equals(parts)


@needs_isic
def test_the_split_of_the_real_images():
    table = isic.load()
    check_split(table["melanoma"], table["lesion"], table["part"])


def test_only_dermoscopy_is_loaded(folder):
    kinds = {0: "clinical: close-up", 3: "RCM: tile", 4: "Dermoscopic", 5: "TBP tile: close-up"}
    rows = "".join(f"ISIC_{number:07},{kind}\n" for number, kind in kinds.items())
    (folder / "more_metadata.csv").write_text(f"isic_id,image_type\n{rows}")
    with pytest.warns(UserWarning, match="Left out 3 images that are no dermoscopy"):
        table = isic.load(folder)
    assert sorted({f"ISIC_{n:07}" for n in range(24)} - set(table.index)) == [
        f"ISIC_{n:07}" for n in (0, 3, 5)
    ]


def test_the_lesion_groupings_of_2018_keep_a_lesion_on_one_side(folder):
    metadata = pd.read_csv(folder / "metadata.csv")
    metadata.drop(columns="lesion_id").to_csv(folder / "metadata.csv", index=False)
    lesions = [f"HAM_{number % 6}" for number in range(24)]
    groupings = pd.DataFrame({"image": metadata["isic_id"], "lesion_id": lesions})
    groupings.to_csv(folder / "ISIC2018_Task3_Training_LesionGroupings.csv", index=False)
    table = isic.load(folder)
    assert table["lesion"].tolist() == lesions
    assert (table.groupby("lesion")["part"].nunique() == 1).all()


def test_an_interrupted_download_counts_as_absent(folder, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(folder.parent))
    assert isic.is_present()
    (folder / "metadata.csv").unlink()
    with pytest.warns(UserWarning, match="has no metadata file"):
        assert not isic.is_present()


def ellipse():
    rows, columns = np.mgrid[:160, :240]
    mask = ((columns - 70) / 50) ** 2 + ((rows - 55) / 28) ** 2 < 1
    return np.where(mask[..., None], (85, 52, 38), (225, 190, 170)).astype(np.uint8), mask


# How the pixels lie in a file with each EXIF orientation.
STORED = {2: np.fliplr, 3: lambda a: np.rot90(a, 2), 6: np.rot90, 8: lambda a: np.rot90(a, 3)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("upright_mask", [True, False])
@pytest.mark.parametrize("width", [160, 240])
@pytest.mark.parametrize("orientation", STORED)
def test_a_turned_photograph_takes_a_mask_of_either_view(tmp_path, orientation, width, upright_mask):
    image, mask = (each[:, :width] for each in ellipse())
    exif, turn = Image.Exif(), STORED[orientation]
    exif[0x0112] = orientation
    Image.fromarray(turn(image)).save(tmp_path / "photo.jpg", exif=exif, quality=95)
    Image.fromarray(mask if upright_mask else turn(mask)).save(tmp_path / "mask.png")
    files = pd.DataFrame({"image": [tmp_path / "photo.jpg"], "mask": [tmp_path / "mask.png"]})
    seen, lesion = next(images.pictures(files))
    assert (lesion == mask).all() and seen[lesion].mean() < 70


def test_sixteen_bits_are_scaled(tmp_path):
    grey = ellipse()[0][..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "photo.png")
    assert (images.read_image(tmp_path / "photo.png")[..., 0] == grey).all()


@pytest.mark.parametrize(("kind", "speck"), [(np.uint8, 2), (np.uint8, 255), (np.uint16, 3)])
def test_a_mask_of_numbered_regions_gives_the_lesion(tmp_path, kind, speck):
    mask = ellipse()[1]
    numbered = mask.astype(kind)
    numbered[125:135, 195:205] = numbered[50:60, 65:75] = speck
    Image.fromarray(numbered).save(tmp_path / "mask.png")
    with pytest.warns(UserWarning, match="regions with different values"):
        assert (images.read_mask(tmp_path / "mask.png", mask.shape) == mask).all()


@pytest.mark.filterwarnings("error")
def test_a_mask_in_jpeg_is_no_set_of_regions(tmp_path):
    mask = ellipse()[1]
    Image.fromarray(mask).convert("L").save(tmp_path / "mask.jpg", quality=60)
    assert (images.read_mask(tmp_path / "mask.jpg", mask.shape) == mask).all()
