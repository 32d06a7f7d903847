"""Tracking a run of Hugging Face's ``Trainer``."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import find_batch_size, send_to_device
from transformers import Trainer, TrainerControl, TrainerState
from transformers import TrainerCallback as Callback

from featrace.integrations.held_out import Following, local_folder
from featrace.integrations.listening import logits_of, replaced, undisturbed
from featrace.typing import Features, FilePath, Values

_ALL_ROWS_IN_ORDER = {
    "dataloader_drop_last": False,
    "dataloader_in_order": True,
    "dataloader_persistent_workers": False,  # or the trainer would keep this loader for its own evaluation
}
_NO_WORKERS = {
    "dataloader_num_workers": 0,
    "dataloader_prefetch_factor": None,
    "dataloader_multiprocessing_context": None,
}


class TrackerCallback(Following, Callback):
    """Runs a :class:`featrace.Tracker` before training, after each epoch and at each evaluation, and logs
    through the trainer. Steps are the trainer's ``global_step``.

    The trainer's own evaluation loop predicts the held-out rows, in the order of their data set. A run that
    resumes from a checkpoint goes on in the same folder. :meth:`usage` gives the result.

    Parameters
    ----------
    trainer : Trainer
        To which you then add the callback: ``trainer.add_callback(TrackerCallback(trainer, features,
        labels))``.
    features, labels
        As for :class:`featrace.Tracker`.
    options
        Any further arguments of :class:`featrace.Tracker`, such as ``metric`` or ``groups``.
    data : a data set, optional
        The held-out rows. The default is the trainer's ``eval_dataset``.
    predict : (model, batch) -> logits, optional
        The default is the trainer's ``prediction_step``.
    path : optional
        The tracker's folder. The default is ``<output_dir>-featrace``, beside the folder that gets uploaded.
    """

    def __init__(
        self,
        trainer: Trainer,
        features: Features,
        labels: Values,
        data: Any = None,
        *,
        predict: Callable[[Any, Any], Any] | None = None,
        path: FilePath | None = None,
        **options: Any,
    ) -> None:
        output_dir = str(trainer.args.output_dir)
        path = local_folder(path or f"{local_folder(output_dir).resolve()}-featrace")
        if path.resolve().is_relative_to(Path(output_dir).resolve()):
            warnings.warn(
                f"{path} will hold each held-out row, and is uploaded with {output_dir}.", stacklevel=2
            )
        super().__init__(features, labels, path, options)
        self._trainer: Any = trainer
        self._predict = predict
        self._data: Any = trainer.eval_dataset if data is None else data
        if self._data is None or isinstance(self._data, dict):
            raise ValueError("The trainer has no eval_dataset, or several. Pass the held-out rows as data=.")
        self._class_names = _declared_classes(self._data, trainer.model)
        self._during_training = ExitStack()
        self._last_step: int | None = None
        self._output: Any = None  # of the last evaluation loop

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        trainer, is_stream = self._trainer, isinstance(self._data, torch.utils.data.IterableDataset)
        self._during_training.close()
        self._begin(state.global_step or None)
        self._last_step = None
        with (
            undisturbed(trainer.model, args.device),
            replaced(args, **_ALL_ROWS_IN_ORDER, **(_NO_WORKERS if is_stream else {})),
            replaced(trainer, _get_eval_sampler=lambda *_: None),
        ):
            self._loader = trainer.get_eval_dataloader(self._data)
        self._loop = trainer.evaluation_loop
        self._during_training.enter_context(replaced(trainer, evaluation_loop=self._evaluation_loop))

    def on_epoch_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._evaluate()

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not control.should_evaluate:
            self._evaluate()

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._during_training.close()  # a later evaluation may be of the best checkpoint
        self._end()

    def _evaluation_loop(self, *arguments: Any, **keywords: Any) -> Any:
        """Here the model is as the trainer evaluates it, whatever has swapped in averaged weights."""
        if self._last_step != self._trainer.state.global_step:
            self._run_loop()
            self._track()
        return self._loop(*arguments, **keywords)

    def _evaluate(self) -> None:
        """An evaluation that the trainer has not planned, and which is neither logged nor acted on."""
        trainer = self._trainer
        if self._last_step == trainer.state.global_step:
            return
        only_ours = {"evaluation_loop": self._run_loop, "get_eval_dataloader": lambda *_, **__: self._loader}
        with (
            undisturbed(trainer.model, trainer.args.device),
            replaced(trainer, **only_ours, log=lambda *_, **__: None),
            replaced(trainer.callback_handler, callbacks=[]),
        ):
            self._output = None
            trainer.evaluate(eval_dataset=self._data)
        if self._output is None:  # the subclass has a loop of its own
            self._run_loop()
        self._track()

    def _run_loop(self, *_: Any, **__: Any) -> Any:
        trainer = self._trainer
        step = partial(self._prediction_step, trainer.prediction_step)
        with (
            undisturbed(trainer.model, trainer.args.device),
            replaced(trainer, prediction_step=step, compute_metrics=None, preprocess_logits_for_metrics=None),
            replaced(trainer, gather_function=trainer.accelerator.gather_for_metrics),
            replaced(
                trainer.args, batch_eval_metrics=False, eval_do_concat_batches=True, include_for_metrics=[]
            ),
            replaced(trainer.callback_handler, callbacks=[], eval_dataloader=None),
        ):
            self._output = self._loop(self._loader, description="Evaluation", prediction_loss_only=False)
        # A subclass's evaluate may look up a metric that was not computed.
        return self._output._replace(metrics=defaultdict(lambda: math.nan, self._output.metrics))

    def _prediction_step(self, usual: Any, model: Any, batch: Any, *arguments: Any, **keywords: Any) -> Any:
        """The trainer's own, with the logits alone. It drops the names of a model's several outputs."""
        trainer, outputs, rows = self._trainer, [], find_batch_size(batch)
        batch = send_to_device(batch, trainer.args.device)
        labels = next(filter(torch.is_tensor, map(batch.get, (*trainer.label_names, "labels"))), None)
        if self._predict is not None:
            with torch.no_grad():
                return None, logits_of(self._predict(trainer.model, batch)), labels
        with model.register_forward_hook(lambda _, __, output: outputs.append(output)):
            loss, logits, _ = usual(model, batch, *arguments, **keywords)
        is_plain = torch.is_tensor(logits) and len(logits) == rows
        return loss, logits_of(logits if is_plain or len(outputs) != 1 else outputs[0]), labels

    def _track(self) -> None:
        trainer, (logits, codes, *_) = self._trainer, self._output
        self._last_step = trainer.state.global_step
        columns = (
            {"labels": codes.ravel()} if isinstance(codes, np.ndarray) and codes.size == len(logits) else {}
        )
        if trainer.is_world_process_zero() and (scalars := self._log(self._last_step, logits, columns)):
            due = trainer.control.should_log  # any log clears it, and the trainer would then skip its loss
            trainer.log({f"eval_{name}": value for name, value in scalars.items()})  # others go under train/
            trainer.control.should_log = due


def _declared_classes(data: Any, model: Any) -> list[str]:
    """In the order of their codes: the names of the data set's ``ClassLabel``, or of the model's config."""
    columns: Any = getattr(data, "features", None)
    for name in ("label", "labels") if isinstance(columns, dict) else ():
        if names := getattr(columns.get(name), "names", None):
            return list(names)
    codes = getattr(getattr(model, "config", None), "label2id", None) or {}
    return sorted(codes, key=lambda name: int(codes[name]))
