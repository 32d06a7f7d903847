import numpy as np
import pyarrow.parquet as pq
import pytest
from labelled_sets import write_folder, write_parquet
from PIL import Image

from featrace.accuracy.image_sets import fingerprint, load_images


def test_a_folder_and_a_parquet_file_hold_the_same_set(tmp_path):
    folder = write_folder(tmp_path / "set")
    (folder / "red" / "._000.png").write_text("left by macOS")
    (folder / "red" / "notes.txt").write_text("not an image")
    sets = [load_images(source, size=8) for source in (folder, write_parquet(tmp_path / "set.parquet"))]
    assert sets[0].images.shape == (27, 8, 8, 3)
    for channel, name in enumerate(["red", "green", "blue"]):
        first, second = (data.images[data.labels == name] for data in sets)
        assert np.array_equal(first, second) and first.mean((0, 1, 2)).argmax() == channel


def test_the_cap_takes_from_large_classes_and_leaves_six(tmp_path):
    folder = write_folder(tmp_path / "set", per_class=20)
    for file in sorted((folder / "blue").iterdir())[4:]:
        file.unlink()

    def counts(limit):
        return np.unique(load_images(folder, size=4, max_images=limit).labels, return_counts=True)[1].tolist()

    assert [counts(limit) for limit in (None, 24, 3)] == [[4, 20, 20], [4, 10, 10], [4, 6, 6]]


@pytest.mark.parametrize(("level", "dtype"), [(128, np.uint8), (128 * 257, np.uint16), (0.502, np.float32)])
def test_grey_images_keep_their_brightness(tmp_path, level, dtype):
    (tmp_path / "grey").mkdir()
    Image.fromarray(np.full((5, 9), level, dtype)).save(
        tmp_path / "grey" / f"a.{'TIF' if level < 1 else 'PNG'}"
    )
    assert (load_images(tmp_path, size=4).images == 128).all()


def test_bad_sets_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not at"):
        load_images(tmp_path / "absent")
    assert fingerprint(tmp_path / "absent") is None
    with pytest.raises(ValueError, match="no images in subfolders"):
        load_images(tmp_path)
    with pytest.raises(ValueError, match="It has image, kind"):
        load_images(write_parquet(tmp_path / "set.parquet", label="kind"))
    (write_folder(tmp_path / "set") / "red" / "003.png").write_text("cut off")
    with pytest.raises(ValueError, match=r"003\.png is not a readable image"):
        load_images(tmp_path / "set")


def test_floats_without_a_known_white_are_refused(tmp_path):
    (tmp_path / "scan").mkdir()
    Image.fromarray(np.full((5, 9), -1000, np.float32)).save(tmp_path / "scan" / "a.tif")
    with pytest.raises(ValueError, match="black and white are unknown"):
        load_images(tmp_path)


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    (tmp_path / "stroke").mkdir()
    black = np.zeros((4, 4, 4), np.uint8)
    black[0, :, 3] = 255
    Image.fromarray(black).save(tmp_path / "stroke" / "a.png")
    assert load_images(tmp_path, size=4).images[0, :, 0, 0].tolist() == [0, 255, 255, 255]


def test_the_parts_of_a_split_are_no_classes(tmp_path):
    for part in ("Train", "val"):
        write_folder(tmp_path / part)
    with pytest.raises(ValueError, match="parts of a split, not classes: 'Train', 'val'"):
        load_images(tmp_path)
    (tmp_path / "val" / "red").rename(tmp_path / "val" / "train")  # the vehicle
    assert set(load_images(tmp_path / "val").labels) == {"train", "green", "blue"}


def test_rows_without_a_label_are_left_out(tmp_path):
    table = pq.read_table(path := write_parquet(tmp_path / "set.parquet"))
    pq.write_table(table.drop_columns("label").append_column("label", [[-1, 1, 2] * 9]), path)
    assert load_images(path, size=4).labels.tolist() == [1, 2] * 9
