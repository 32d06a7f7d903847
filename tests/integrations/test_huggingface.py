"""The callback tracks what the trainer evaluates, and training is the same without it."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import training_programs
from training_programs import (
    HELD_OUT,
    LABELS,
    TRAIN,
    Rows,
    assert_as_validated,
    assert_same_weights,
    with_trainer,
)
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback

import featrace as ft

pytestmark = pytest.mark.filterwarnings("ignore")


def swap(model):
    """As for averaged weights: a second call undoes the first."""
    model.net[2].weight.data.neg_()


def evaluate_swapped(self, *arguments, **keywords):
    swap(self.model)
    metrics = Trainer.evaluate(self, *arguments, **keywords)
    swap(self.model)
    return metrics


class Swapping(TrainerCallback):
    def on_epoch_end(self, *_, model, **__):
        swap(model)

    on_evaluate = on_epoch_end


def evaluate_with_a_ratio(self, *arguments, **keywords):
    metrics = Trainer.evaluate(self, *arguments, **keywords)
    return metrics | {"eval_loss_per_row": metrics["eval_loss"] / metrics["eval_rows"]}


def prepared(self, batch):
    batch = Trainer._prepare_inputs(self, batch)
    return batch | {"inputs": 2 * batch["inputs"]}


def by_batch(prediction, compute_result):
    return {"rows": len(prediction.label_ids)}


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(Rows(HELD_OUT, named=True))


SET_UPS = {
    "plain": {},
    "dropped rows": {"dataloader_drop_last": True},
    "every few steps": {
        "eval_strategy": "steps",
        "eval_steps": 3,
        "eval_on_start": True,
        "logging_strategy": "steps",
        "logging_steps": 1,
    },
    "evaluate swaps the weights": {"methods": {"evaluate": evaluate_swapped}, "eval_on_start": True},
    "a callback swaps the weights": {"others": lambda: [Swapping()]},
    "own preparation": {"methods": {"_prepare_inputs": prepared}},
    "own order": {"methods": {"_get_eval_sampler": lambda _, rows: torch.utils.data.RandomSampler(rows)}},
    "only the loss": {
        "prediction_loss_only": True,
        "eval_do_concat_batches": False,
        "label_smoothing_factor": 0.0,
    },
    "metrics of classes": {
        "batch_eval_metrics": True,
        "methods": {"evaluate": evaluate_with_a_ratio},
        "given": {"compute_metrics": by_batch, "preprocess_logits_for_metrics": lambda x, _: x[1].argmax(1)},
    },
    "a stream": {"given": {"eval_dataset": Stream()}},
    "early stopping": {
        "num_train_epochs": 9,
        "others": lambda: [EarlyStoppingCallback(2, 9)],
        "save_strategy": "epoch",
        "load_best_model_at_end": True,
    },
    "bfloat16": {"bf16": True},
}


def own_logs(trainer):
    history = pd.DataFrame(trainer.state.log_history).filter(regex="^(step|loss|eval_loss|eval_rows)$")
    return history.dropna(thresh=2).reset_index(drop=True)


@pytest.mark.parametrize("name", SET_UPS)
def test_it_tracks_what_is_evaluated_and_changes_nothing(tmp_path, name):
    plain, untracked = with_trainer(tmp_path / "plain", None, **SET_UPS[name])
    trainer, model, callback = with_trainer(tmp_path / "out", {}, **SET_UPS[name])
    steps = {*range(0, plain.state.global_step + 1, 4), *untracked.validated}
    assert ft.load(callback.path).data["step"].values.tolist() == sorted(steps)
    assert_as_validated(callback.usage(), untracked.validated)
    assert_same_weights(model.state_dict(), untracked.state_dict())
    pd.testing.assert_frame_equal(own_logs(trainer), own_logs(plain), check_like=True)
    assert ("precision" in str(callback.usage().notes)) == (name == "bfloat16")
    assert "evaluation_loop" not in vars(trainer)


@pytest.mark.parametrize("predict", [None, lambda model, batch: model.net(batch["inputs"])])
def test_an_epoch_without_evaluation_is_tracked_as_if_it_had_one(tmp_path, predict):
    options = {"methods": {"evaluate": evaluate_swapped}, "num_train_epochs": 1}
    _, model = with_trainer(tmp_path / "plain", None, eval_on_start=False, **options)
    tracking = {"data": Rows(HELD_OUT, named=True), "predict": predict}
    others = {"eval_dataset": {"a": Rows(TRAIN, named=True), "b": Rows(TRAIN, named=True)}}
    *_, callback = with_trainer(tmp_path / "out", tracking, eval_strategy="no", given=others, **options)
    assert_as_validated(callback.usage(), model.validated)


def test_it_logs_as_an_evaluation_resumes_and_writes_nothing_that_is_uploaded(tmp_path):
    """push_to_hub and the loggers of Comet, DagsHub and DVCLive upload from output_dir."""
    out = tmp_path / "out"
    trainer, _, callback = with_trainer(out, {}, save_strategy="epoch", num_train_epochs=3)
    logged = pd.DataFrame(trainer.state.log_history)["eval_featrace/effect/first"].dropna()
    np.testing.assert_allclose(logged, callback.usage().data["effect"][:, 0])
    with_trainer(tmp_path / "plain", None, save_strategy="epoch", num_train_epochs=3)
    names = [{path.relative_to(top) for path in top.rglob("*")} for top in (out, tmp_path / "plain")]
    assert names[0] == names[1]
    with_trainer(out, {}, checkpoint=str(out / "checkpoint-4"))
    assert ft.load(tmp_path / "out-featrace").data["step"].values.tolist() == [0, 4, 8]
    with pytest.warns(UserWarning, match="is uploaded with"):
        with_trainer(out, {"path": out / "rows"}, max_steps=1)


def test_class_names_follow_the_batches_or_else_the_data_set(tmp_path):
    names = np.array(["real", "fake"])[LABELS]
    unlabelled = type("Rows", (list,), {"features": {"label": SimpleNamespace(names=["real", "fake"])}})
    rows = unlabelled({"inputs": row["inputs"]} for row in Rows(HELD_OUT, named=True))
    scores = [
        with_trainer(tmp_path / str(at), tracking)[2].usage().reliance("accuracy").to_frame()["score"]
        for at, tracking in enumerate([{}, {"labels": names}, {"labels": names, "data": rows}])
    ]
    assert scores[0].iloc[-1] > 0.8 and all(each.equals(scores[0]) for each in scores)


def test_two_processes_of_either_framework(tmp_path):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *launch, training_programs.__file__, tmp_path], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    for name, folder in {"trainer": "trainer-featrace", "lightning": "lightning/featrace"}.items():
        validated, plain, tracked = first[name]
        # The second process repeats some of the first's rows, to fill its last batch.
        validated = {step: second[name][0][step] | odds for step, odds in validated.items()}
        assert all(len(odds) == len(HELD_OUT) for odds in validated.values())
        assert_as_validated(ft.load(tmp_path / folder), validated)
        assert_same_weights(plain, tracked)
