import pandas as pd
import pytest
from labelled_sets import write_folder, write_parquet

from featrace.accuracy import probe
from featrace.accuracy.extractors import Sampling, embed_dataset, parse_extractor
from featrace.base.files import cache_folder
from featrace_book.formula.meta_dataset import build_meta_dataset, kind_and_family
from featrace_book.formula.table import load_table, save_table

DESCRIPTORS = ["descriptor:colors", "descriptor:hog"]
SMALL = Sampling(size=32)


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "pictures")


def origins(*arguments, **options):
    return build_meta_dataset(*arguments, **options).table["origin"].tolist()


def test_a_folder_and_a_parquet_file_give_rows_that_survive_saving(folder, tmp_path):
    extractors = [*DESCRIPTORS, "descriptor:pixels", "descriptor:lbp"]
    table = build_meta_dataset([folder, write_parquet(tmp_path / "set.parquet")], extractors, SMALL).table
    assert table["dim"].tolist() == [125, 324, 432, 236] * 2
    assert (table["samples_per_class"] == 6).all()
    assert (table.query("extractor == 'descriptor:colors'")["accuracy"] == 1).all()
    save_table(table, tmp_path / "table.csv")
    loaded = load_table(tmp_path / "table.csv")
    assert loaded["sb_trace"].tolist() == pytest.approx(table["sb_trace"].tolist(), rel=1e-5)
    assert (tmp_path / "table.provenance.json").exists()


def test_rows_are_cached_by_contents_and_settings(folder):
    assert origins([folder], DESCRIPTORS[:1], SMALL) == ["computed"]
    assert origins([folder], DESCRIPTORS, SMALL) == ["cached", "computed"]
    assert origins([folder], DESCRIPTORS, SMALL, reuse=False) == ["computed"] * 2
    assert origins([folder], DESCRIPTORS[:1], Sampling(size=32, seed=1)) == ["computed"]
    for row in cache_folder().rglob("*.json"):
        row.write_text("{")
    assert origins([folder], DESCRIPTORS[:1], SMALL) == ["computed"]
    (folder / "red" / "000.png").unlink()
    assert origins([folder], DESCRIPTORS[:1], SMALL) == ["computed"]


def test_shipped_rows_serve_only_their_own_settings_and_data(folder):
    shipped = build_meta_dataset([folder], DESCRIPTORS[:1], SMALL).table
    assert origins([folder], DESCRIPTORS, SMALL, shipped=shipped) == ["shipped", "computed"]
    assert origins([folder], DESCRIPTORS[:1], Sampling(size=24), shipped=shipped) == ["computed"]
    assert origins([folder], DESCRIPTORS[:1], SMALL, shipped=shipped.assign(fingerprint="other")) == [
        "cached"
    ]
    folder.rename(folder.with_name("moved"))
    assert origins([folder], DESCRIPTORS[:1], SMALL, shipped=shipped) == ["shipped"]


def test_an_interrupted_build_resumes(folder, monkeypatch):
    def interrupt_at_hog(embeddings, *arguments, real=probe.probe, **options):
        if embeddings.shape[1] == 324:
            raise KeyboardInterrupt
        return real(embeddings, *arguments, **options)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(probe, "probe", interrupt_at_hog)
        build_meta_dataset([folder], DESCRIPTORS, SMALL)
    assert origins([folder], DESCRIPTORS, SMALL) == ["cached", "computed"]


def test_failed_pairs_are_reported_and_lose_no_other(folder, tmp_path):
    with pytest.warns(UserWarning, match="3 of 4 pairs failed"):
        meta = build_meta_dataset([tmp_path / "absent", folder], ["descriptor:sift", DESCRIPTORS[0]], SMALL)
    assert meta.table["extractor"].tolist() == DESCRIPTORS[:1]
    assert meta.failures["error"].str.contains("is not at").tolist() == [True, True, False]
    assert "There is no descriptor 'sift'" in meta.failures["error"][2]
    with pytest.raises(RuntimeError, match="1 of 1 pairs failed"):
        build_meta_dataset([folder], ["descriptor:sift"], SMALL)


def test_a_wrong_layer_spares_the_other_layers_of_its_network(folder):
    pytest.importorskip("torchvision")
    name = "untrained:torchvision:squeezenet1_1"
    with pytest.warns(UserWarning, match="has no layer 'nowhere'"):
        meta = build_meta_dataset([folder], [f"{name}@nowhere", f"{name}@features.3", name], SMALL)
    assert meta.table["dim"].tolist() == [128, 512]


def test_workers_change_no_result(folder):
    from joblib import parallel_config

    alone = build_meta_dataset([folder], DESCRIPTORS, SMALL).table
    with parallel_config("threading"):
        together = build_meta_dataset([folder], DESCRIPTORS, SMALL, reuse=False, n_jobs=2).table
    pd.testing.assert_frame_equal(*(table.filter(regex="^(?!seconds)") for table in (alone, together)))


def test_damaged_embeddings_are_named(folder):
    embed_dataset(folder, DESCRIPTORS[:1], SMALL)
    (stored,) = cache_folder().rglob("*.npz")
    stored.write_bytes(stored.read_bytes()[:99])
    with pytest.raises(ValueError, match="damaged"):
        embed_dataset(folder, DESCRIPTORS[:1], SMALL)


@pytest.mark.parametrize(
    ("name", "kind", "family"),
    [
        ("timm:resnet50.a1_in1k@layer3", "pretrained", "resnet"),
        ("untrained:torchvision:mobilenet_v2", "untrained", "mobilenet"),
        ("timm:mobilenetv3_large_100", "pretrained", "mobilenet"),
        ("transformers:facebook/dinov2-small@encoder.layer.5", "pretrained", "dino"),
        ("descriptor:hog", "descriptor", "descriptor"),
    ],
)
def test_extractor_names(name, kind, family):
    extractor = parse_extractor(name)
    assert (str(extractor), *kind_and_family(extractor).values()) == (name, kind, family)


@pytest.mark.parametrize("name", ["resnet18", "keras:resnet18", "timm:", "descriptor:hog@layer"])
def test_wrong_extractor_names(name):
    with pytest.raises(ValueError, match="is not an extractor"):
        parse_extractor(name)
