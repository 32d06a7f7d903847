import io
import struct
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, features
from skimage.data import astronaut

from featrace.features import lesion_features
from featrace.features.lesion_color import as_mask
from featrace.inputs.pictures import IMAGENET_DEVIATION, IMAGENET_MEAN, Pictures, read_rows

quickly = settings(max_examples=20, derandomize=True, deadline=None, database=None)
PHOTO = astronaut()[::16, ::16]
DISC = np.hypot(*np.mgrid[-16:16, -16:16]) < 9


@st.composite
def stacks(draw, channels):
    """(n, height, width, channels) bytes, of which each channel is somewhere black and somewhere white."""
    shape = draw(st.integers(1, 3)), draw(st.integers(5, 12)), draw(st.integers(5, 12)), channels
    images = np.random.default_rng(draw(st.integers(0, 999))).integers(0, 256, shape, np.uint8)
    images[0, 0, 0], images[0, 0, 1] = 0, 255
    return images


def saved(pixels, kind="PNG", **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


def assert_same(form, images):
    read = np.array(list(Pictures(form)))
    assert read.dtype == np.float32
    np.testing.assert_allclose(read, np.moveaxis(images, 3, 1) / 255, atol=1e-3)


@quickly
@given(stacks(3))
def test_every_form_of_colour_images_gives_the_same_record(images):
    tensor, files = torch.tensor(images).permute(0, 3, 1, 2), [saved(image) for image in images]
    forms = [images, images / 255, images * 1.0, images.astype(int), images.astype(np.uint16) * 257]
    forms += [tensor, list(tensor / 255), (tensor / 255).half(), map(Image.fromarray, images), files]
    forms += [[{"bytes": file, "path": None} for file in files], pd.Series(list(images))]
    forms += [np.concatenate([images, np.full_like(images[..., :1], 255)], axis=3)]
    for mean, deviation in [(IMAGENET_MEAN, IMAGENET_DEVIATION), (0.5, 0.5), ((0.49, 0.48, 0.45), 0.25)]:
        forms.append(((images / 255 - mean) / deviation).astype(np.float32))
    for form in forms:
        assert_same(form, images)


@quickly
@given(stacks(1), st.sampled_from([10, 12, 14, 16]))
def test_every_form_of_grey_images_gives_the_same_record(images, bits):
    grey = images[..., 0]
    deep = np.round(grey / 255 * (2**bits - 1)).astype(np.uint16)
    forms = [grey, grey[:, None], deep, deep * 1.0, map(saved, deep), [saved(x, "TIFF") for x in deep]]
    forms += [[Image.fromarray(image).convert(mode) for image in grey] for mode in ("I", "F")]
    forms += [
        (grey / 255 - 0.1307) / 0.3081,
        grey.astype(np.uint16) + 30_000,
        grey.astype(np.int16) * 9 - 1000,
    ]
    for form in forms:
        assert_same(form, images)


@pytest.mark.parametrize("white", [1, 255])
def test_what_a_resize_overshoots_is_clipped(white):
    sharp = torch.tensor(PHOTO > 100).permute(2, 0, 1)[None] * 1.0
    larger = torch.nn.functional.interpolate(white * sharp, size=64, mode="bicubic")
    assert larger.max() > 1.1 * white
    np.testing.assert_allclose(Pictures(larger)[0], larger[0].clamp(0, white) / white, atol=1e-6)


def test_deep_images_share_one_scale_with_their_samples_and_with_later_images():
    images = [Image.fromarray(np.uint16(top * DISC)) for top in (4095, 819)]
    pictures = Pictures(images)
    for dark in (pictures[1], Pictures(images).take([1])[0], Pictures(images[1:], like=pictures)[0]):
        assert dark.max() == pytest.approx(0.2)


def test_standardised_images_are_restored_or_refused():
    dull = (PHOTO[None] // 3 + 60) / 255
    standardised = (dull - IMAGENET_MEAN) / IMAGENET_DEVIATION
    assert_same(standardised, 255 * dull)
    with pytest.raises(ValueError, match="standardised for a network"):
        Pictures((standardised[:, 1:] + standardised[:, :-1]) / 2)[0]


def test_a_jpeg_file_has_the_pixels_that_pillow_decodes():
    file = saved(PHOTO, "JPEG")
    assert np.array_equal(Pictures([file]).image(0), Image.open(io.BytesIO(file)))


def png(width, height, bits, rows):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
    ]
    framed = (
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in [*chunks, b"IEND"]
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_a_huge_image_is_called_too_large():
    with pytest.raises(ValueError, match="too large"):
        Pictures([png(15_000, 14_000, 8, b"")])[0]


def test_16_bit_colours_are_refused_only_where_pillow_would_flatten_them():
    def times(factor):
        return png(
            32, 32, 16, b"".join(b"\0" + (row * np.uint16(factor)).astype(">u2").tobytes() for row in PHOTO)
        )

    assert_same([times(257)], PHOTO[None])
    with pytest.raises(ValueError, match="16-bit colours in a narrow range"):
        Pictures([times(16)])[0]


def test_strings_that_name_files_are_images(tmp_path):
    kinds = {"a.jfif": "JPEG", "b.JP2": "JPEG2000", "c": "PNG"} | {"d.avif": "AVIF"}
    if "avif" not in features.get_supported():
        del kinds["d.avif"]
    for name, kind in kinds.items():
        (tmp_path / name).write_bytes(saved(PHOTO, kind))
    paths = [str(tmp_path / name) for name in kinds]
    for form in (paths, paths[2:3], pd.Series(paths), np.array(paths), pa.array(paths)):
        assert all(abs(image.mean() - PHOTO.mean() / 255) < 0.01 for image in read_rows(form, "inputs"))
    with pytest.raises(ValueError, match="Image 0 must be a path"):
        read_rows([None, *paths], "inputs")[0]
    assert read_rows([np.nan, "see a.jpg", "no", "x" * 9999], "inputs")[:2] == ["", "see a.jpg"]


@pytest.mark.parametrize("ink", [0, 90, 255])
def test_every_form_of_a_mask_gives_the_same_shape(ink, tmp_path):
    white, opaque = np.uint8(255 * DISC), np.full(DISC.shape, 255, np.uint8)
    colour = np.full((*DISC.shape, 3), ink, np.uint8)
    framed = np.pad(opaque[1:-1, 1:-1], 1)
    arrays = [white, np.dstack([white] * 3), np.dstack([white] * 3 + [opaque]), np.dstack([white, framed])]
    arrays += [np.dstack([colour, white]), np.dstack([colour[..., 0], white]), np.dstack([PHOTO | 1, white])]
    (tmp_path / "mask.png").write_bytes(saved(arrays[4]))
    forms = [*arrays, *map(Image.fromarray, arrays), torch.tensor(DISC)[None], tmp_path / "mask.png"]
    for form in [*forms, Image.fromarray(np.uint16(DISC))]:
        assert np.array_equal(as_mask(form, DISC.shape), DISC)


def test_a_lesion_is_measured_alike_in_any_form():
    expected = pd.Series(lesion_features(PHOTO, DISC))
    for form in (PHOTO * 1.0, Image.fromarray(PHOTO), torch.tensor(PHOTO).permute(2, 0, 1)):
        pd.testing.assert_series_equal(pd.Series(lesion_features(form, DISC)), expected)
