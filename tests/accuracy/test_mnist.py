import gzip
import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import idx_files
import numpy as np
import pytest

from featrace.accuracy import mnist
from featrace_book.toy.data import toy_problem

CONTENTS = idx_files.contents()


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A source that a loopback server publishes from the returned folder."""
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, content in CONTENTS.items():
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        md5 = tuple(hashlib.md5(content).hexdigest() for content in CONTENTS.values())
        yield replace(mnist.MNIST, url=f"http://127.0.0.1:{server.server_port}/", md5=md5), tmp_path
        server.shutdown()


def test_missing_files_are_downloaded(published):
    source, _ = published
    assert not mnist.is_present(source)
    images = mnist.load(source)
    assert images.official
    assert idx_files.idx(images.test_images) == CONTENTS[mnist.FILES[2]]
    assert mnist.is_present(source)


@pytest.mark.parametrize(
    ("served", "cause"), [(None, "404"), (b"other", "checksum"), (b"\x1f\x8bcut", "damaged")]
)
def test_a_failed_download_says_what_to_put_where(published, served, cause):
    source, folder = published
    file = folder / f"{mnist.FILES[0]}.gz"
    file.unlink() if served is None else file.write_bytes(served)
    with pytest.raises(FileNotFoundError, match=f"{cause}.*Put train-images.* into .*MNIST.raw"):
        mnist.load(source)
    assert not list(folder.glob("data/**/*.gz"))


def test_other_files_are_flagged_and_cut_ones_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path)))
    with pytest.warns(UserWarning, match="not the official MNIST"):
        assert not mnist.load().official
    (tmp_path / "MNIST" / "raw" / mnist.FILES[0]).write_bytes(CONTENTS[mnist.FILES[0]][:-1])
    with pytest.raises(ValueError, match="not a whole IDX file"):
        mnist.load()


@pytest.mark.parametrize("source", [mnist.MNIST, mnist.FASHION_MNIST], ids=lambda source: source.name)
def test_the_real_sets(source):
    if not mnist.is_present(source):
        pytest.skip(f"FEATRACE_DATA has no {source.name}")
    images = mnist.load(source)
    assert images.official
    assert (images.train_images.shape, images.test_labels.shape) == ((60_000, 28, 28), (10_000,))


def test_the_toy_label_is_in_the_signs_of_two_inputs():
    inputs, labels = toy_problem(1000, 5)
    np.testing.assert_array_equal((inputs < 0).sum(axis=1), 1 - labels)
    assert (inputs < 0).mean(axis=0) == pytest.approx([0.25, 0, 0, 0, 0.25], abs=0.04)
