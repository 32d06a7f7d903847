"""Tracking a run of PyTorch Lightning."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from featrace.integrations.held_out import LABEL_KEYS, Following
from featrace.typing import Features, FilePath, Values

if find_spec("lightning") or not find_spec("pytorch_lightning"):
    from lightning.pytorch import Callback, LightningModule, Trainer
else:  # the same package under its older name
    from pytorch_lightning import Callback, LightningModule, Trainer  # type: ignore[assignment]


class TrackerCallback(Following, Callback):
    """Runs a :class:`featrace.Tracker` before training and after each epoch, and logs to the trainer's
    loggers.

    The first process predicts all held-out rows itself, in the order of their data set, so every process must
    hold the whole model. A run that resumes from a checkpoint goes on in the same folder. :meth:`usage` gives
    the result.

    Parameters
    ----------
    features, labels, options
        As for :class:`featrace.Tracker`, for the held-out rows.
    data : a data set or a loader, optional
        The held-out rows. The default is the trainer's first validation loader.
    predict : (module, batch) -> logits, optional
        The default is the module's own ``predict_step``, or else the module itself on a batch's first part.
    path : optional
        The tracker's folder. The default is ``featrace`` in the trainer's log folder.
    """

    def __init__(
        self,
        features: Features,
        labels: Values,
        data: Any = None,
        *,
        predict: Callable[[LightningModule, Any], Any] | None = None,
        path: FilePath | None = None,
        **options: Any,
    ) -> None:
        super().__init__(features, labels, path, options)
        self._data, self._predict, self._chosen = data, predict or _predict, path is not None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit" and self.path is None:
            self.path = Path(trainer.log_dir or trainer.default_root_dir, "featrace").absolute()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self._open(trainer.current_epoch if trainer.global_step else None)
            if not trainer.global_step:
                self._track(0, trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._track(trainer.current_epoch + 1, trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close()

    def state_dict(self) -> dict[str, Any]:
        return {"path": str(self.path)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._chosen and Path(state_dict["path"]).is_dir():  # a resumed run has a new log folder
            self.path = Path(state_dict["path"])

    def _track(self, epoch: int, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        data = trainer.val_dataloaders if self._data is None else self._data
        if self._data is None and isinstance(data, list | tuple | Mapping):
            data = next(iter(data.values() if isinstance(data, Mapping) else data), None)
        if data is None:
            raise ValueError("The trainer has no validation loader. Pass the held-out rows as data=.")
        if scalars := self._log(epoch, module, data, partial(self._on_device, trainer, module)):
            for logger in trainer.loggers:
                logger.log_metrics(scalars, step=trainer.global_step)

    def _on_device(self, trainer: Trainer, module: LightningModule, batch: Any) -> Any:
        batch = module.on_before_batch_transfer(trainer.precision_plugin.convert_input(batch), 0)
        return self._predict(
            module, module.on_after_batch_transfer(trainer.strategy.batch_to_device(batch), 0)
        )


def _predict(module: LightningModule, batch: Any) -> Any:
    if type(module).predict_step is not LightningModule.predict_step:
        return module.predict_step(batch, *[0][: type(module).predict_step.__code__.co_argcount - 2])
    if isinstance(batch, Mapping):
        return module(**{key: value for key, value in batch.items() if key not in LABEL_KEYS})
    return module(batch[0] if isinstance(batch, list | tuple) else batch)
