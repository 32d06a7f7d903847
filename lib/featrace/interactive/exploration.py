"""The door to the live widgets. It loads without them, so that a base install can list and document it."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from featrace.base.extras import require
from featrace.tracking.tracker import load
from featrace.typing import Curve, FilePath, Images, Texts
from featrace.usage.result import Usage

if TYPE_CHECKING:
    from featrace.interactive.explorer import Explorer

Source = Usage | FilePath


def explore(
    usage: Source | Mapping[str, Source],
    metric: Curve | Mapping[str, Curve] | None = None,
    *,
    metric_name: str | Mapping[str, str] = "accuracy",
    step_name: str = "step",
    examples: Images | Texts | None = None,
) -> "Explorer":
    """Open a result with controls, in JupyterLab or another notebook. It needs the extra ``explore``.

    The widget shows the relative usage, the model's metric and the feature x step map. For the chosen cell it
    shows the effect, harm and cost, and the feature against the prediction. Its controls judge the stored
    p-values again and run no test. Its ``verdicts()`` is a table of what it shows.

    Parameters
    ----------
    usage : Usage, the path of a saved result or a tracker's folder, or a dict of two of these by name
        Two runs stand side by side, with one set of controls and scales. Their steps and features may differ,
        and past its end a run stays at its last step.
    metric : (steps,), or a dict of step to value, optional
        Such as the accuracy. For a dict of runs, a dict of such metrics by the runs' names. The default is
        that of :meth:`Usage.reliance`, where the result has its inputs.
    metric_name : str
        For its axis. Two runs with different metrics take a dict of their names by the runs' names.
    step_name : str
        What a step is called, such as "epoch".
    examples : images or texts, optional
        One for each row, as for :func:`discover`. Those at either end of the chosen feature are shown.

    Examples
    --------
    >>> import featrace as ft
    >>> usage = ft.feature_usage({"size": range(40)}, range(40), [0, 1] * 20)
    >>> explorer = ft.explore(usage)  # as the last line of a cell, it shows
    >>> explorer.verdicts()["verdict"].tolist()
    ['dependent']
    """
    require("explore", "An interactive figure")
    from featrace.interactive.explorer import Explorer
    from featrace.interactive.overview import Names

    metrics: Any = {} if metric is None else metric
    if not isinstance(usage, Mapping):
        usage, metrics = {"": usage}, {"": metric}
    if len(usage) not in (1, 2):
        raise ValueError(f"usage must name one or two runs, not {len(usage)}.")
    titles = metric_name if isinstance(metric_name, Mapping) else dict.fromkeys(usage, metric_name)
    if not isinstance(metrics, Mapping) or not {*metrics, *titles} <= set(usage):
        raise ValueError(f"For a dict of runs, metric must be a dict by their names: {list(usage)}.")
    names = {name: Names(step_name, titles.get(name, "accuracy")) for name in usage}
    usages = {name: _as_usage(run) for name, run in usage.items()}
    return Explorer(usages, metrics, names, dict.fromkeys(usage, examples))


def _as_usage(source: Any) -> Usage:
    if isinstance(source, str | PathLike):
        return load(source)
    if not isinstance(source, Usage):
        hint = " For a tracker, pass tracker.usage()." if hasattr(source, "usage") else ""
        raise TypeError(
            f"usage must be a Usage, a path or a dict of them, not {type(source).__name__}.{hint}"
        )
    return source
