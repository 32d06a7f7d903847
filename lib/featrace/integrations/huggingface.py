"""Tracking a run of Hugging Face's ``Trainer``."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from accelerate.utils import send_to_device
from transformers import Trainer, TrainerControl, TrainerState
from transformers import TrainerCallback as Callback

from featrace.integrations.held_out import Following
from featrace.typing import Features, FilePath, Values


class TrackerCallback(Following, Callback):
    """Runs a :class:`featrace.Tracker` before training, after each epoch and at each evaluation, and logs
    through the trainer. Steps are the trainer's ``global_step``.

    The first process predicts all held-out rows itself, in the order of their data set, so every process must
    hold the whole model. A run that resumes from a checkpoint goes on in the same folder. :meth:`usage` gives
    the result.

    Parameters
    ----------
    trainer : Trainer
        To which you then add the callback: ``trainer.add_callback(TrackerCallback(trainer, features,
        labels))``.
    features, labels, options
        As for :class:`featrace.Tracker`, for the held-out rows.
    data : a data set, optional
        The held-out rows. The default is the trainer's ``eval_dataset``.
    predict : (model, batch) -> logits, optional
        The default calls the model on the batch without its labels.
    path : optional
        The tracker's folder. The default is ``featrace`` in the trainer's ``output_dir``.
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
        super().__init__(features, labels, path or Path(trainer.args.output_dir or "", "featrace"), options)
        self._trainer: Any = trainer
        self._predict = predict
        self._data: Any = trainer.eval_dataset if data is None else data
        if self._data is None or isinstance(self._data, dict):
            raise ValueError("The trainer has no eval_dataset, or several. Pass the held-out rows as data=.")

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._loader = self._trainer.get_test_dataloader(self._data)  # for its columns and its collator
        if state.is_world_process_zero:
            self._open(state.global_step or None)
        self.on_epoch_end(args, state, control)

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._tracker and (
            scalars := self._log(state.global_step, self._trainer.model, self._loader, self._logits)
        ):
            due = control.should_log  # any log clears it, and the trainer would then skip its loss
            self._trainer.log(scalars)
            control.should_log = due

    on_evaluate = on_epoch_end

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._close()  # a later evaluation may be of the best checkpoint, under the last step's number

    def _logits(self, batch: Any) -> Any:
        model: Any = self._trainer.model
        batch = send_to_device(batch, self._trainer.args.device)
        if self._predict is not None:
            return self._predict(model, batch)
        return model(**{key: value for key, value in batch.items() if key not in self._trainer.label_names})
