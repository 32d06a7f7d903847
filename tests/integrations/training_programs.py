"""A user's two training programs. As a script, it runs both in each process that torchrun starts."""

import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

from featrace.integrations import huggingface
from featrace.integrations import lightning as for_lightning

TOKENS = torch.randint(1, 10, (301, 4), generator=torch.Generator().manual_seed(0))
CLASSES = (TOKENS[:, :2].sum(dim=1) > 10).long()
TRAIN, HELD_OUT = slice(200), slice(200, None)  # 101 rows, which no batch size or process count divides
FEATURES, LABELS = {"first": TOKENS[HELD_OUT, 0]}, CLASSES[HELD_OUT]


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 2)
        )

    def forward(self, tokens):
        return self.layers(tokens.float())

    def training_step(self, batch):
        return cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def with_lightning(folder, epochs, checkpoint=None, labels=LABELS, tracked=True, **options):
    torch.manual_seed(0)
    callback, model = (
        for_lightning.TrackerCallback(FEATURES, labels, tests="rcot", metric="accuracy"),
        Classifier(),
    )
    saving = ModelCheckpoint(Path(folder, "saved"), "{epoch}", save_top_k=-1)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(
        max_epochs=epochs,
        logger=CSVLogger(folder),
        callbacks=[callback] * tracked + [saving],
        **quiet,
        **options,
    )
    loaders = (
        DataLoader(TensorDataset(TOKENS[r], CLASSES[r]), 25, shuffle=True, drop_last=True)
        for r in (TRAIN, HELD_OUT)
    )
    trainer.fit(model, *loaders, ckpt_path=checkpoint)
    return callback, model.eval()(TOKENS[HELD_OUT]).detach()


def with_trainer(folder, epochs, checkpoint=None):
    torch.manual_seed(0)
    model = BertForSequenceClassification(
        BertConfig(
            vocab_size=10, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
        )
    )
    rows = [{"input_ids": t, "label": int(c), "unused": "text"} for t, c in zip(TOKENS, CLASSES, strict=True)]
    strategies = dict.fromkeys(["eval_strategy", "save_strategy", "logging_strategy"], "epoch")
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=epochs,
        per_device_train_batch_size=50,
        learning_rate=0.01,
        dataloader_drop_last=True,
        use_cpu=True,
        disable_tqdm=True,
        **strategies,
    )
    trainer = Trainer(model, arguments, train_dataset=rows[TRAIN], eval_dataset=rows[HELD_OUT])
    trainer.add_callback(callback := huggingface.TrackerCallback(trainer, FEATURES, LABELS, tests="rcot"))
    trainer.train(checkpoint)
    return callback, model.eval()(TOKENS[HELD_OUT]).logits.detach(), trainer


if __name__ == "__main__":
    from featrace import Tracker

    def counted(tracker, step, predictions, log=Tracker.log):
        with Path(sys.argv[1], "writers").open("a") as file:
            file.write(f"{torch.distributed.get_rank()}\n")
        return log(tracker, step, predictions)

    Tracker.log = counted
    ends = [
        with_trainer(Path(sys.argv[1], "trainer"), 2)[1],
        with_lightning(sys.argv[1], 2, devices=2, strategy="ddp")[1],
    ]
    if torch.distributed.get_rank() == 0:
        torch.save(ends, Path(sys.argv[1], "logits.pt"))
