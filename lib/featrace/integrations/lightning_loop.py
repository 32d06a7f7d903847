"""One more run of Lightning's validation loop. This is the only place that uses Lightning's private parts."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy, deepcopy
from functools import partial
from typing import Any

from featrace.integrations.listening import replaced


def validation_loaders(trainer: Any) -> Any:
    """A ``CombinedLoader`` of the user's own, before Lightning has shared their rows out among processes."""
    loop = trainer.fit_loop.epoch_loop.val_loop
    combined = sys.modules[type(loop).__module__].CombinedLoader  # of the package that the trainer is from
    loaders = loop._data_source.dataloader() if loop._data_source.is_defined() else None
    if isinstance(loaders, combined):
        return combined(loaders.iterables, loaders._mode)
    return combined(None if loaders == [] else loaders, "sequential")


def running_loader(trainer: Any) -> Any:
    """The first loader of the validation that is under way."""
    return trainer.fit_loop.epoch_loop.val_loop._combined_loader.flattened[0]


def validate(trainer: Any, loaders: Any, callbacks: list[Any]) -> None:
    """On all of the first loader, and on a batch of each other, for the hooks that expect them.

    It runs as a sanity check, which hooks know not to take for a validation, and its metrics are dropped.
    """
    epoch_loop, usual = trainer.fit_loop.epoch_loop, trainer.fit_loop.epoch_loop.val_loop
    loop = type(usual)(trainer, usual._trainer_fn, usual._stage, False, usual.inference_mode)
    loop._combined_loader, loop._max_batches = loaders, [math.inf] + [1] * (len(loaders.flattened) - 1)
    metrics = type(trainer._logger_connector)(trainer)
    metrics._callback_metrics = copy(trainer.callback_metrics)
    settings = {"num_sanity_val_steps": math.inf, "reload_dataloaders_every_n_epochs": 0}
    kept = {name: getattr(trainer, name, None) for name in ("should_stop", "_last_val_time")}
    with ExitStack() as stack:
        stack.enter_context(
            replaced(trainer, callbacks=callbacks, _logger_connector=metrics, **settings, **kept)
        )
        stack.enter_context(replaced(trainer.state, stage=trainer.state.stage))
        stack.enter_context(replaced(epoch_loop, val_loop=loop))
        # Lightning's docs tell the hooks that prepare a batch to ask trainer.validating.
        for owner, name in (
            (trainer.lightning_module, "_on_before_batch_transfer"),
            (trainer.strategy, "batch_to_device"),
        ):
            stack.enter_context(
                replaced(owner, **{name: partial(_as_validation, trainer, getattr(owner, name))})
            )
        # A hook may step a scheduler itself.
        for scheduler in (config.scheduler for config in trainer.lr_scheduler_configs):
            stack.callback(scheduler.load_state_dict, deepcopy(scheduler.state_dict()))
        for group in (group for optimizer in trainer.optimizers for group in optimizer.param_groups):
            stack.callback(group.update, dict(group))
        stack.callback(loop.teardown)
        trainer.sanity_checking = True
        loop.run()


def _as_validation(trainer: Any, hook: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with replaced(trainer.state, stage=type(trainer.state.stage).VALIDATING):
        return hook(*arguments, **keywords)
