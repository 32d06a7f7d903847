"""A user's two training programs, which record what their validation predicts for which row.

As a script, it runs both in each process that torchrun starts. CALLBACK_DEVICE=cuda moves them to a GPU.
"""

import os
import random
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from transformers import PrinterCallback, Trainer, TrainingArguments

from featrace.integrations import huggingface, lightning

DEVICE = os.environ.get("CALLBACK_DEVICE", "cpu")
INPUTS = torch.randn(201, 4, generator=torch.Generator().manual_seed(0))
CLASSES = (INPUTS[:, :2].sum(dim=1) > 0).long()
TRAIN, HELD_OUT = range(100), range(100, 201)  # 101 rows, which no batch size or process count divides
FEATURES, LABELS = {"first": INPUTS[HELD_OUT, 0]}, CLASSES[HELD_OUT]


class Rows(Dataset):
    """Each read draws from all three generators, and what training draws changes its inputs."""

    def __init__(self, rows, named=False):
        self.rows, self.named = rows, named

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        row, noise = self.rows[at], np.random.rand() + random.random() + torch.rand(()).item()  # noqa: NPY002
        parts = INPUTS[row] + 0.1 * noise * (row in TRAIN), CLASSES[row], row
        return dict(zip(("inputs", "labels", "row"), parts, strict=True)) if self.named else parts


def network():
    return torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 2))


def seed():
    random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002


def record(validated, step, rows, logits):
    odds = logits[:, 1].float() - logits[:, 0].float()
    validated[step] |= dict(zip(rows.tolist(), odds.tolist(), strict=True))


def assert_as_validated(usage, validated, held_out=HELD_OUT):
    tracked = usage.data["prediction"].to_pandas().set_axis(held_out, axis="columns")
    assert validated
    for step, odds in validated.items():
        np.testing.assert_allclose(tracked.loc[step, list(odds)], list(odds.values()), atol=1e-5)


def assert_same_weights(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


class Classifier:
    """The methods of a LightningModule from either package."""

    def __init__(self):
        super().__init__()
        self.net, self.validated, self.losses = network(), defaultdict(dict), []

    def forward(self, inputs):
        return self.net(inputs)

    def validation_logits(self, inputs):
        return self(inputs)

    def training_step(self, batch):
        return cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        logits = self.validation_logits(batch[0])
        self.losses.append(cross_entropy(logits, batch[1]))
        if not self.trainer.sanity_checking and not dataloader_idx:
            record(self.validated, self.current_epoch + 1, batch[2], logits)
        return logits

    def on_validation_epoch_end(self):
        self.log("val_loss", torch.stack(self.losses).mean(), sync_dist=True)
        self.losses = []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2)


def loader(rows=HELD_OUT, **options):
    return DataLoader(Rows(rows), **{"batch_size": 25} | options)


def with_lightning(
    folder, tracking, *, package="lightning.pytorch", methods=None, data=None, others=list, checkpoint=None,
    **options,
):  # fmt: skip
    """``tracking`` holds the callback's options, or is None. ``data()`` gives arguments of ``fit``."""
    seed()
    pl = import_module(package)
    model = type("Model", (Classifier, pl.LightningModule), methods or {})()
    usual = {"features": FEATURES, "labels": LABELS, "tests": "rcot"}
    tracker = [] if tracking is None else [lightning.TrackerCallback(**usual | tracking)]
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    usual = {"max_epochs": 2, "accelerator": DEVICE, "devices": 1, "default_root_dir": folder}
    trainer = pl.Trainer(callbacks=[*others(), *tracker], **quiet | usual | options)
    loaders = {"train_dataloaders": loader(TRAIN, shuffle=True), "val_dataloaders": loader()}
    given = data() if data else {}
    trainer.fit(model, **given if "datamodule" in given else loaders | given, ckpt_path=checkpoint)
    return trainer, model, *tracker


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, inputs, labels=None, row=None):
        logits = self.net(inputs)
        loss = {} if labels is None else {"loss": cross_entropy(logits, labels)}
        return loss | {"embedding": inputs, "logits": logits}


def with_trainer(folder, tracking, *, methods=None, others=list, checkpoint=None, given=None, **options):
    """The run without a callback records its evaluations."""
    seed()
    usual = {"num_train_epochs": 2, "per_device_train_batch_size": 25, "per_device_eval_batch_size": 25}
    usual |= {"eval_strategy": "epoch", "logging_strategy": "epoch", "save_strategy": "no"}
    usual |= {"learning_rate": 0.1, "use_cpu": DEVICE == "cpu", "disable_tqdm": True}
    sets = {"train_dataset": Rows(TRAIN, named=True), "eval_dataset": Rows(HELD_OUT, named=True)}
    arguments = TrainingArguments(str(folder), **usual | options)
    trainer = type("Own", (Trainer,), methods or {})(Model(), arguments, **sets | (given or {}))
    trainer.remove_callback(PrinterCallback)
    model, tracker = trainer.model, []
    model.validated = defaultdict(dict)

    def note(model, _, batch, output):
        if not model.training:
            record(model.validated, trainer.state.global_step, batch["row"], output["logits"])

    if tracking is None:
        model.register_forward_hook(note, with_kwargs=True)
    else:
        usual = {"features": FEATURES, "labels": LABELS, "tests": "rcot"}
        tracker.append(huggingface.TrackerCallback(trainer, **usual | tracking))
    for callback in (*others(), *tracker):
        trainer.add_callback(callback)
    trainer.train(checkpoint)
    return trainer, model, *tracker


if __name__ == "__main__":
    folder, ends = Path(sys.argv[1]), {}
    for name, program, options in (
        ("trainer", with_trainer, {"use_cpu": True}),
        ("lightning", with_lightning, {"devices": 2, "strategy": "ddp", "accelerator": "cpu"}),
    ):
        plain, tracked = (program(folder / name, tracking, **options)[1] for tracking in (None, {}))
        ends[name] = dict(plain.validated), plain.state_dict(), tracked.state_dict()
    torch.save(ends, folder / f"{torch.distributed.get_rank()}.pt")
