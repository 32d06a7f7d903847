"""The command for a missing extra never names featrace itself, which is not on PyPI."""

import tomllib
from importlib import metadata

import pytest

from featrace.base import extras
from featrace_book.paths import PROJECT_ROOT

METADATA = """Name: featrace
Requires-Dist: numpy>=2.0
Requires-Dist: sympy>=1.13; extra == 'book'
Requires-Dist: torch>=2.6; extra == 'torch'
Requires-Dist: timm>=1.0; extra == "torch"
"""


def test_an_installed_featrace_names_the_packages_of_the_extra(tmp_path, monkeypatch):
    (tmp_path / "METADATA").write_text(METADATA)
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))
    monkeypatch.setattr(extras, "IN_CHECKOUT", False)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(extras.MissingExtraError) as error:
        extras.require("torch", "Training")
    assert str(error.value) == "Training needs torch. Run: pip install 'torch>=2.6' 'timm>=1.0'"


def test_every_extra_of_the_product_is_known():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(extras._MODULES) == set(project["optional-dependencies"]) - {"dev"}
