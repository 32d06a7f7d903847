import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import featrace as ft

pytestmark = pytest.mark.filterwarnings("ignore")  # the frameworks' advice on workers and shuffling
SCRIPT = Path(__file__).with_name("training_programs.py")


@pytest.fixture(scope="module")
def programs():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def assert_ends_with(usage, logits, steps):
    assert usage.data["step"].values.tolist() == steps
    np.testing.assert_allclose(usage.data["prediction"][-1], logits[:, 1] - logits[:, 0], atol=1e-5)


def test_lightning_logs_aligned_rows_and_leaves_training_as_it_was(programs, tmp_path):
    callback, logits = programs.with_lightning(tmp_path, 2, limit_val_batches=1)
    assert_ends_with(callback.usage(), logits, [0, 1, 2])
    logged = pd.read_csv(callback.path.with_name("metrics.csv")).dropna(subset="featrace/cost/first")
    np.testing.assert_allclose(logged["featrace/effect/first"], callback.usage().data["effect"][:, 0])
    assert torch.equal(logits, programs.with_lightning(tmp_path, 2, tracked=False, limit_val_batches=1)[1])


def test_lightning_resumes_in_its_folder_and_sets_later_steps_aside(programs, tmp_path):
    first, _ = programs.with_lightning(tmp_path, 4)
    before = first.usage().data["prediction"].values
    resumed, logits = programs.with_lightning(tmp_path, 3, tmp_path / "saved" / "epoch=1.ckpt")
    assert resumed.path == first.path
    assert_ends_with(resumed.usage(), logits, [0, 1, 2, 3])
    np.testing.assert_array_equal(resumed.usage().data["prediction"][:3], before[:3])
    np.testing.assert_array_equal(ft.load(first.path / "replaced" / "run-1").data["prediction"], before[3:])


def test_labels_in_another_order_than_the_data_are_refused(programs, tmp_path):
    with pytest.raises(ValueError, match="has another label in row"):
        programs.with_lightning(tmp_path, 1, labels=programs.LABELS.flip(0))


def test_the_trainer_logs_aligned_rows_and_resumes(programs, tmp_path):
    callback, logits, trainer = programs.with_trainer(tmp_path, 3)
    assert_ends_with(callback.usage(), logits, [0, 4, 8, 12])
    history = pd.DataFrame(trainer.state.log_history)
    np.testing.assert_allclose(
        history["featrace/effect/first"].dropna(), callback.usage().data["effect"][:, 0]
    )
    assert history["loss"].count() == 3
    callback, logits, _ = programs.with_trainer(tmp_path, 2, str(tmp_path / "checkpoint-4"))
    assert_ends_with(callback.usage(), logits, [0, 4, 8])


def test_of_two_processes_only_the_first_writes(tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*launch, SCRIPT, tmp_path], check=True, timeout=300)
    by_trainer, by_lightning = torch.load(tmp_path / "logits.pt")
    assert_ends_with(ft.load(tmp_path / "trainer" / "featrace"), by_trainer, [0, 2, 4])
    assert_ends_with(ft.load(tmp_path / "lightning_logs" / "version_0" / "featrace"), by_lightning, [0, 1, 2])
    assert (tmp_path / "writers").read_text().split() == ["0"] * 6
