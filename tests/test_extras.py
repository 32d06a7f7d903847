"""The command for a missing extra suits the way featrace was installed. No URL here is ever opened."""

import json
import tomllib
from importlib import metadata

import pytest

from featrace.base import extras
from featrace_book.paths import PROJECT_ROOT

GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee"}}
PACKAGES = "Run: pip install 'torch>=2.6' 'timm>=1.0'"
METADATA = """Name: featrace
Requires-Dist: numpy>=2.0
Requires-Dist: sympy>=1.13; extra == 'book'
Requires-Dist: torch>=2.6; extra == 'torch'
Requires-Dist: timm>=1.0; extra == "torch"
"""


@pytest.fixture
def hint(tmp_path, monkeypatch):
    def installed_from(origin):
        (tmp_path / "METADATA").write_text(METADATA)
        if origin:
            (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))
        monkeypatch.setattr(extras, "IN_CHECKOUT", False)
        monkeypatch.setattr(extras, "find_spec", lambda name: None)
        with pytest.raises(extras.MissingExtraError) as error:
            extras.require("torch", "Training")
        return str(error.value).removeprefix("Training needs torch. ")

    return installed_from


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://example.org/featrace.whl"}, "https://example.org/featrace.whl"),
        ({"url": "https://example.org/f.git", **GIT}, "git+https://example.org/f.git@c0ffee"),
        ({"url": "ssh://git@example.org/f.git", **GIT}, "git+ssh://git@example.org/f.git@c0ffee"),
        (
            {"url": "https://example.org/all.git", "subdirectory": "f", **GIT},
            "git+https://example.org/all.git@c0ffee#subdirectory=f",
        ),
    ],
)
def test_the_same_source_is_asked_again(hint, origin, source):
    assert hint(origin) == f"Run: pip install 'featrace[torch] @ {source}'"


def test_a_local_wheel_is_named_while_it_is_there(hint, tmp_path):
    wheel = tmp_path / "my wheels.whl"
    assert hint({"url": wheel.as_uri()}) == PACKAGES
    wheel.touch()
    assert hint({"url": wheel.as_uri()}) == f"Run: pip install 'featrace[torch] @ {wheel.as_uri()}'"


def test_a_local_repository_gets_a_host(hint, tmp_path):
    source = f"git+file://localhost{tmp_path.as_uri().removeprefix('file://')}@c0ffee"
    assert hint({"url": tmp_path.as_uri(), **GIT}) == f"Run: pip install 'featrace[torch] @ {source}'"


@pytest.mark.parametrize(
    "origin",
    [
        None,
        {"url": "https://me:secret@example.org/f.git", **GIT},
        {"url": "https://secret@example.org/f.git", **GIT},
        {"url": "ssh://git:secret@example.org/f.git", **GIT},
        {"url": "https://example.org/featrace.whl?token=secret"},
    ],
)
def test_an_unknown_or_secret_source_gives_the_packages_themselves(hint, origin):
    assert hint(origin) == PACKAGES


def test_every_extra_of_the_product_is_known():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(extras._MODULES) == set(project["optional-dependencies"]) - {"dev"}
