"""The callback tracks what Lightning validates, and training is the same without it."""

import copy
import logging
import pickle
from functools import partial

import lightning.pytorch as pl
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import callbacks
from torch.utils import data
from training_programs import (
    CLASSES,
    FEATURES,
    HELD_OUT,
    INPUTS,
    LABELS,
    TRAIN,
    Classifier,
    Rows,
    assert_as_validated,
    assert_same_weights,
    loader,
    with_lightning,
)

import featrace as ft

pytestmark = pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers and shuffling
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
MIXED = np.random.default_rng(0).permutation(HELD_OUT).tolist()


def standardised(self, batch, dataloader_idx):
    return [batch[0] * 2 - 1, *batch[1:]]


class Data(pl.LightningDataModule):
    on_before_batch_transfer = standardised

    def train_dataloader(self):
        return loader(TRAIN, shuffle=True)

    def val_dataloader(self):
        return loader(shuffle=True)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return [batch[0] + (1 if self.trainer.validating else torch.randn_like(batch[0])), *batch[1:]]


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(Rows(HELD_OUT))


class FromWorkers(Rows):
    shift = 0

    def __getitem__(self, at):
        inputs, *rest = super().__getitem__(at)
        return inputs + self.shift, *rest


def shift(worker):
    data.get_worker_info().dataset.shift = 1


def validating(make):
    return {"data": lambda: {"val_dataloaders": make()}}


def sharing_a_generator():
    options = {"shuffle": True, "generator": torch.Generator().manual_seed(0)}
    return {"train_dataloaders": loader(TRAIN, **options), "val_dataloaders": loader(**options)}


def ready_batches():
    return data.DataLoader(list(loader()), batch_size=None)


def with_a_copy(self, stage):
    self.average = torch.nn.Module()
    self.average.module = copy.deepcopy(self.net).requires_grad_(False)


def with_a_scheduler(self):
    optimizer = Classifier.configure_optimizers(self)
    return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


def with_dropout_on(self, batch):
    logits = self(batch[0])
    self.train()
    return logits


def averaged_twice(self, batch, batch_idx):
    self.validation_logits = lambda inputs: (self(inputs) + self(-inputs)) / 2
    return {"logits": Classifier.validation_step(self, batch, batch_idx)}


SHUFFLED = validating(partial(loader, shuffle=True))
SET_UPS = {
    "plain": {},
    "older package": {"package": "pytorch_lightning"},
    "progress bar": {"enable_progress_bar": True, **SHUFFLED},
    "module's transfer hook": {"methods": {"on_after_batch_transfer": standardised}},
    "data module's hooks": {"data": lambda: {"datamodule": Data()}, "reload_dataloaders_every_n_epochs": 1},
    "averaged weights": {"others": lambda: [callbacks.EMAWeightAveraging(decay=0.9)]},
    "averaged at each epoch's end": {
        "others": lambda: [callbacks.EMAWeightAveraging(decay=0.5, update_starting_at_epoch=0)],
        **SHUFFLED,
    },
    "stochastic weight averaging": {"others": lambda: [callbacks.StochasticWeightAveraging(0.1, 1)]},
    "a copy is validated": {
        "methods": {"setup": with_a_copy, "validation_logits": lambda self, x: self.average.module(x)}
    },
    "the step prepares the inputs": {"methods": {"validation_logits": lambda self, x: self.forward(2 * x)}},
    "the step returns logits": {"methods": {"validation_step": averaged_twice}},
    "decorated predict_step": {"methods": {"predict_step": torch.no_grad()(lambda s, batch, i: s(batch[0]))}},
    "predict_step gives classes": {"methods": {"predict_step": lambda s, batch: s(batch[0]).argmax(dim=1)}},
    "predict_step changes the mode": {"methods": {"predict_step": with_dropout_on}},
    "a hook steps the scheduler": {
        "methods": {
            "configure_optimizers": with_a_scheduler,
            "on_validation_epoch_end": lambda self: self.lr_schedulers().step(),
        }
    },
    "few batches": {"limit_val_batches": 2},
    "every second epoch": {"check_val_every_n_epoch": 2, "num_sanity_val_steps": 0},
    "within epochs": {"val_check_interval": 0.5, "accumulate_grad_batches": 3},
    "dropped rows": validating(partial(loader, drop_last=True)),
    "shared generator": {"data": sharing_a_generator},
    "one process's share": validating(lambda: loader(sampler=data.DistributedSampler(HELD_OUT, 2, 0))),
    "own batches": validating(
        lambda: loader(batch_size=1, batch_sampler=np.array_split(np.subtract(MIXED, 100), 3))
    ),
    "ready batches": validating(ready_batches),
    "a stream": validating(lambda: data.DataLoader(Stream(), 25, drop_last=True)),
    "workers": {
        "max_epochs": 1,
        **validating(
            lambda: data.DataLoader(FromWorkers(HELD_OUT), 50, True, num_workers=1, worker_init_fn=shift)
        ),
    },
    "two loaders": validating(lambda: {"first": loader(shuffle=True), "other": loader(TRAIN)}),
    "early stopping": {
        "max_epochs": 9,
        "others": lambda: [
            callbacks.EarlyStopping("val_loss", 9, 2),
            callbacks.ModelCheckpoint(monitor="val_loss"),
        ],
        **SHUFFLED,
    },
    "bfloat16": {"precision": "bf16-mixed"},
}


@pytest.mark.parametrize("name", SET_UPS)
def test_it_tracks_what_is_validated_and_changes_nothing(tmp_path, name):
    plain, untracked = with_lightning(tmp_path / "plain", None, **SET_UPS[name])
    trainer, model, callback = with_lightning(tmp_path, {}, **SET_UPS[name])
    assert ft.load(callback.path).data["step"].values.tolist() == [*range(plain.current_epoch + 1)]
    assert_as_validated(callback.usage(), untracked.validated)
    assert_same_weights(model.state_dict(), untracked.state_dict())
    assert model.validated == untracked.validated and trainer.callback_metrics == plain.callback_metrics
    assert ("precision" in str(callback.usage().notes)) == (name == "bfloat16")
    assert trainer.checkpoint_callback.best_model_score == plain.checkpoint_callback.best_model_score


def test_an_epoch_without_validation_is_tracked_as_if_it_had_one(tmp_path):
    options = {
        "others": lambda: [callbacks.EMAWeightAveraging(decay=0.9)],
        "data": lambda: {"datamodule": Data()},
    }
    _, model = with_lightning(tmp_path, None, max_epochs=1, **options)
    *_, callback = with_lightning(tmp_path, {}, check_val_every_n_epoch=2, **options)
    assert_as_validated(callback.usage(), model.validated)


def test_a_sampler_picks_the_rows_in_its_order(tmp_path):
    picking = validating(lambda: loader(range(201), sampler=data.SubsetRandomSampler(MIXED)))
    rows = {"features": {"first": INPUTS[MIXED, 0]}, "labels": CLASSES[MIXED]}
    _, model, callback = with_lightning(tmp_path, rows, **picking)
    assert_as_validated(callback.usage(), model.validated, MIXED)
    with pytest.raises(ValueError, match="has 101 rows, but labels has 201"):
        with_lightning(tmp_path, {"features": {"first": INPUTS[:, 0]}, "labels": CLASSES}, **picking)


@pytest.mark.parametrize(
    "tracking",
    [
        {"data": data.TensorDataset(INPUTS[HELD_OUT])},
        {"data": list(INPUTS[HELD_OUT]), "predict": lambda module, batch: module.net(batch)},
        {"data": list(INPUTS[HELD_OUT].split(40))},
    ],
)
def test_other_rows_need_no_labels_and_no_validation(tmp_path, tracking):
    averaging = {"others": lambda: [callbacks.EMAWeightAveraging(decay=0.9)]}
    _, model, callback = with_lightning(tmp_path, tracking, **averaging)
    assert_as_validated(callback.usage(), model.validated)
    without = {
        "methods": {
            "validation_step": pl.LightningModule.validation_step,
            "on_validation_epoch_end": lambda _: None,
        }
    }
    _, model, callback = with_lightning(tmp_path, tracking, **without, **validating(lambda: None))
    logits = model.eval()(INPUTS[HELD_OUT].to(model.device)).detach().cpu()
    np.testing.assert_allclose(callback.usage().data["prediction"][-1], logits.diff().ravel(), atol=1e-5)


def test_other_rows_of_the_same_form_go_through_validation_step(tmp_path):
    _, model, callback = with_lightning(tmp_path, {"data": Rows(HELD_OUT)}, **SET_UPS["a copy is validated"])
    assert_as_validated(callback.usage(), model.validated)


@pytest.mark.parametrize("saved", ["step=4.ckpt", "step=6.ckpt"])
def test_it_resumes_in_its_folder_and_sets_later_steps_aside(tmp_path, saved):
    saving = partial(callbacks.ModelCheckpoint, tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    options = {"max_epochs": 3, "check_val_every_n_epoch": 3, "others": lambda: [saving()], "logger": True}
    *_, first = with_lightning(tmp_path, {"metric": "accuracy"}, **options)
    before = first.usage().data
    logged = pd.read_csv(first.path.with_name("metrics.csv")).dropna(subset="featrace/cost/first")
    np.testing.assert_allclose(logged["featrace/effect/first"], before["effect"][:, 0])
    _, model, resumed = with_lightning(tmp_path, {}, checkpoint=tmp_path / saved, **options)
    assert resumed.path == first.path and resumed.usage().data["step"].values.tolist() == [0, 1, 2, 3]
    assert_as_validated(resumed.usage(), model.validated)
    np.testing.assert_array_equal(resumed.usage().data["prediction"][:2], before["prediction"][:2])
    aside = ft.load(first.path / "replaced" / "run-1")
    np.testing.assert_array_equal(aside.data["prediction"], before["prediction"][2:])


def test_labels_are_matched_to_the_batches(tmp_path):
    names = np.array(["real", "fake"])[LABELS]
    names[0] = names[0].title()  # a stray spelling
    scores = [
        with_lightning(tmp_path / str(at), {"labels": labels})[2]
        .usage()
        .reliance("accuracy")
        .to_frame()["score"]
        for at, labels in enumerate([LABELS, names, pd.Categorical(names), 1 - LABELS])
    ]
    assert scores[0].iloc[-1] > 0.8 and all(each.equals(scores[0]) for each in scores)
    with pytest.raises(ValueError, match="has another label in row"):
        with_lightning(tmp_path, {"labels": LABELS.flip(0)})


def test_a_class_that_the_held_out_rows_lack_keeps_its_output(tmp_path):
    def three_outputs(self, inputs):
        return torch.nn.functional.pad(self.net(inputs), (0, 1), value=-9)

    names = np.array(["real", "fake"], object)[LABELS]
    names[:3] = -100
    *_, callback = with_lightning(tmp_path, {"labels": names}, methods={"forward": three_outputs})
    assert callback.usage().reliance("accuracy").to_frame()["score"].iloc[-1] > 0.8


class Uploading(pl.loggers.Logger):
    """Like those of W&B, MLflow and Comet: all runs have one ``save_dir``."""

    name, save_dir, version = "a/project", None, None

    def __init__(self, save_dir, version):
        super().__init__()
        self.save_dir, self.version = str(save_dir), version

    def log_metrics(self, metrics, step=None): ...

    def log_hyperparams(self, *arguments): ...


def test_each_run_has_a_folder_that_no_logger_or_checkpoint_holds(tmp_path):
    store = tmp_path / "store"
    runs = [
        with_lightning(tmp_path, {}, logger=Uploading(store, version), max_epochs=epochs)[2]
        for epochs, version in [(2, "a"), (1, "b"), (2, None), (1, None)]
    ]
    assert [ft.load(run.path).data.sizes["step"] for run in runs] == [3, 2, 3, 2]
    stored = [path for path in store.rglob("*") if path.is_file()]
    assert {path.suffix for path in stored} == {".ckpt"}
    assert not any(FEATURES["first"][:2].numpy().tobytes() in path.read_bytes() for path in stored)
    del runs[0].log, runs[0].log_dict  # Lightning has attached the module's
    assert pickle.loads(pickle.dumps(runs[0])).usage().data.sizes["step"] == 3  # as ddp_spawn does


@pytest.mark.parametrize("tracking", [{}, {"path": "memory://bucket/run"}])
def test_a_remote_folder_is_refused(tmp_path, monkeypatch, tracking):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="is no local folder"):
        with_lightning("memory://bucket", tracking)
    assert not list(tmp_path.iterdir())
