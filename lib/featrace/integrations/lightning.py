"""Tracking a run of PyTorch Lightning."""

import inspect
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from types import new_class
from typing import Any

import numpy as np

from featrace.integrations.held_out import Following, local_folder
from featrace.integrations.lightning_loop import running_loader, validate, validation_loaders
from featrace.integrations.listening import (
    LABEL_KEYS,
    find_logits,
    joined,
    label_columns,
    logits_of,
    outputs_of,
    replaced,
    undisturbed,
)
from featrace.integrations.loaders import as_loader, complete, is_in_order
from featrace.typing import Features, FilePath, Values

# Lightning comes under two names, and a trainer takes only its own package's callbacks.
_NAMES = [name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.partition(".")[0])]
_PACKAGES = [import_module(name) for name in _NAMES or ["lightning.pytorch"]]
_Callback: Any = new_class("Callback", tuple(package.Callback for package in _PACKAGES))
_WATCHERS = tuple(  # of a validation, which an extra one must not wake
    getattr(package.callbacks, name)
    for package in _PACKAGES
    for name in ("Checkpoint", "EarlyStopping", "ProgressBar", "Timer")
)


class TrackerCallback(Following, _Callback):
    """Runs a :class:`featrace.Tracker` on the validation's predictions, before training and after each epoch,
    and logs to the trainer's loggers.

    Where Lightning has not just validated all rows in their order, its validation loop runs once more, as a
    sanity check. A run that resumes from a checkpoint goes on in the same folder. :meth:`usage` gives the
    result.

    Parameters
    ----------
    features, labels
        As for :class:`featrace.Tracker`.
    options
        Any further arguments of :class:`featrace.Tracker`, such as ``metric`` or ``groups``.
    data : a data set or a loader, optional
        The held-out rows. The default is the trainer's first validation loader.
    predict : (module, batch) -> logits, optional
        The default is the ``"logits"`` that ``validation_step`` returns, or the module's own
        ``predict_step``, or the output of the one network that ``validation_step`` calls, or else the module
        itself on a batch's first entry.
    path : optional
        The tracker's folder. The default is ``featrace`` in the trainer's log folder, or
        ``featrace_logs/<run>`` in its root where the logger keeps no folder for each run.
    """

    def __init__(
        self,
        features: Features,
        labels: Values,
        data: Any = None,
        *,
        predict: Callable[[Any, Any], Any] | None = None,
        path: FilePath | None = None,
        **options: Any,
    ) -> None:
        super().__init__(features, labels, path, options)
        self._data = None if data is None else as_loader(data, len(self._labels))
        self._predict, self._chosen = predict, path is not None
        self._heard: list[tuple[np.ndarray, dict[Any, np.ndarray]]] | None = None  # logits and labels
        self._started = self._in_own_pass = False
        self._sample_batches, self._validated_form = 0, None  # of the validation's own, where data is given

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit" and not self._chosen and not (trainer.global_step and self.path):
            self.path = local_folder(trainer.strategy.broadcast(_run_folder(trainer)))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer.current_epoch if trainer.global_step else None)
        self._started, self._heard = False, None
        # At an epoch's end, another callback may change the weights that were validated.
        trainer.callbacks = [self, *(each for each in trainer.callbacks if each is not self)]

    def on_train_batch_start(self, trainer: Any, pl_module: Any, *_: Any) -> None:
        self._heard = None
        if not self._started:  # only now has every other hook prepared the module
            self._started = True
            self._track(None if trainer.global_step else 0, trainer, pl_module)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not self._in_own_pass:
            usable = trainer.validating and trainer.world_size == 1 and self._data is None
            self._heard = [] if usable and is_in_order(running_loader(trainer)) else None

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._heard is None or dataloader_idx:
            return
        if batch_idx < self._sample_batches:
            self._validated_form = _form(batch)
            return
        strategy, heard, once = trainer.strategy, self._heard, ExitStack()
        fits = self._data is None or (self._predict is None and _form(batch) == self._validated_form)

        def step(*arguments: Any, usual: Any = strategy.validation_step) -> Any:
            once.close()
            labels = label_columns(batch)  # before the step can take them out
            with outputs_of(pl_module) as outputs:
                returned = usual(*arguments) if fits and _overrides(pl_module, "validation_step") else None
            with undisturbed(pl_module, pl_module.device), strategy.precision_plugin.val_step_context():
                predict = self._predict or partial(_prediction, batch_idx, returned, outputs)
                heard.append((logits_of(predict(pl_module, batch)).cpu().numpy().copy(), labels))
            return returned

        once.enter_context(replaced(strategy, validation_step=step))

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._track(trainer.current_epoch + 1, trainer, pl_module)

    def on_train_end(self, *_: Any) -> None:
        self._heard = None
        self._end()

    on_exception = on_train_end

    def state_dict(self) -> dict[str, Any]:
        return {"path": str(self.path)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._chosen and Path(state_dict["path"]).is_dir():  # a resumed run has a new log folder
            self.path = Path(state_dict["path"])

    def _track(self, epoch: int | None, trainer: Any, module: Any) -> None:
        order: Any = slice(None)
        if sum(len(logits) for logits, _ in self._heard or ()) != len(self._labels):
            order = self._validate(trainer, module)
        heard, self._heard = self._heard or [], None
        if trainer.is_global_zero and (scalars := self._log(epoch, *joined(heard, order))):
            for logger in trainer.loggers:
                logger.log_metrics(scalars, step=trainer.global_step)

    def _validate(self, trainer: Any, module: Any) -> Any:
        """Every process validates all rows, since the hooks may wait for each other. Returns their order."""
        with undisturbed(module, module.device), replaced(self, _in_own_pass=True, _sample_batches=0):
            loaders = validation_loaders(trainer)
            (first, order), *others = map(complete, loaders.flattened)
            if self._data is not None:
                # This shows what validation_step can take, and its hooks expect that it has had a batch.
                has_validation = first is not None and _overrides(module, "validation_step")
                sample = list(islice(first, 1)) if has_validation else []
                rows, order = complete(self._data)
                first, self._sample_batches = chain(sample, rows), len(sample)
            elif first is None:
                raise ValueError("The trainer has no validation loader. Pass the held-out rows as data=.")
            loaders.flattened, self._heard = [first, *(loader for loader, _ in others)], []
            helpers = [each for each in trainer.callbacks if not isinstance(each, (*_WATCHERS, Following))]
            validate(trainer, loaders, [*helpers, self])
        return order


def _prediction(batch_idx: int, returned: Any, outputs: list[Any], module: Any, batch: Any) -> Any:
    """What holds the logits, given what ``validation_step`` returned and its networks' ``outputs``."""
    if isinstance(returned, Mapping) and "logits" in returned:
        return returned
    validated = find_logits(outputs[0]) if len(outputs) == 1 else None
    if _overrides(module, "predict_step"):
        wanted = len(inspect.signature(module.predict_step).parameters)
        predicted = module.predict_step(*(batch, batch_idx, 0)[:wanted])
        logits = find_logits(predicted)
        gives_scores = logits is not None and logits.is_floating_point()  # which say more than classes
        return predicted if gives_scores or validated is None else validated
    if validated is not None:
        return validated
    if isinstance(batch, Mapping):
        return module(**{key: value for key, value in batch.items() if key not in LABEL_KEYS})
    return module(batch[0] if isinstance(batch, list | tuple) else batch)


def _form(batch: Any) -> Any:
    """The types of a batch's entries."""
    if isinstance(batch, Mapping):
        return {key: _form(entry) for key, entry in batch.items()}
    entries = batch if isinstance(batch, list | tuple) else [batch]
    return [entry.dtype for entry in entries if hasattr(entry, "dtype")]


def _overrides(module: Any, name: str) -> bool:
    return all(getattr(type(module), name) is not getattr(each.LightningModule, name) for each in _PACKAGES)


def _run_folder(trainer: Any) -> str:
    """Only TensorBoard's and the CSV logger keep a folder for each run. The others' is theirs to upload."""
    folder, logger = trainer.log_dir, trainer.logger
    if logger is None or (folder and folder == logger.log_dir):
        return f"{folder}/featrace"
    run = f"{logger.name}-{uuid.uuid4().hex[:8] if logger.version in (None, '') else logger.version}"
    return f"{trainer.default_root_dir}/featrace_logs/" + re.sub(r"[^\w.-]", "_", run)
