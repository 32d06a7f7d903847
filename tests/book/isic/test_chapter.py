import idx_files
import torch
from isic_folder import write_isic

from featrace.interactive.theme import PLOTLY_TYPE
from featrace_book.isic.backbones import classifier


def read(notebook):
    """The text of all outputs, and the number of figures."""
    shown = [output.get("data", {}) for cell in notebook["cells"] for output in cell.get("outputs", [])]
    text = " ".join("".join(data.get(kind, "")) for data in shown for kind in ("text/markdown", "text/html"))
    return text, sum("image/png" in data or PLOTLY_TYPE in data for data in shown)


def test_the_chapter_builds_from_recorded_runs_without_data(run_notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", str(tmp_path / "empty"))
    notebook = run_notebook("isic")
    text, figures = read(notebook)
    assert "Training runs: 10 loaded from the book's recorded runs." in text
    assert "computed now" not in text.lower()
    assert "no real lesion is shown" in text
    assert all(name in text for name in ("efficientnet_b0", "resnet50", "only a proxy for the collection"))
    assert "When does the sticker begin to hide melanomas?" in text
    assert figures == 10
    assert not any(
        out.get("name") == "stderr" for cell in notebook["cells"] for out in cell.get("outputs", [])
    )


def test_the_chapter_trains_on_a_folder_without_masks(run_notebook, tmp_path, monkeypatch):
    write_isic(tmp_path / "isic", 120, masks=False)
    monkeypatch.setenv("FEATRACE_DATA", str(idx_files.write_sets(tmp_path)))
    torch.save(classifier("test_resnet", size=32, seed=5).state_dict(), tmp_path / "start.pth")
    sizes = {"batches": 2, "size": 32, "seeds": 1, "other_architectures": False}
    notebook = run_notebook("isic", architecture="test_resnet", weights=str(tmp_path / "start.pth"), **sizes)
    text, figures = read(notebook)
    assert "Training runs: 2 computed now." in text
    assert "recorded run" not in text
    assert "no mask of a test image" in text
    assert "With one seed, there is no telling" in text
    assert figures == 6  # none of a real lesion, since no image here is marked as CC0
    assert "ISIC_0" not in str(notebook)  # no image is named, in the interactive figure or elsewhere
