"""Which lesion features the recorded predictions depend on, as recorded runs without any image's values.

The calls of the library are ``usage_of`` and ``compare_runs`` in the chapter's notebook. A notebook hands in
its own version of one as ``analyse``.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from featrace.base.arguments import check_choice
from featrace.usage.result import Usage
from featrace_book.isic.features import of_all_data, of_data_with_sources
from featrace_book.isic.plan import ARMS, Plan, plan_of, run_name
from featrace_book.isic.training import training_run
from featrace_book.recording import Recipe, entry_of, obtain_analysis, tables_of
from featrace_book.shown_code import Function, book_function

USAGE_OF, COMPARE_RUNS = ("isic", "usage_of"), ("isic", "compare_runs")


def usage_during_training(
    run: xr.Dataset,
    *,
    protocol: str,
    alpha: float = 0.01,
    analyse: Function | None = None,
    reuse: bool = True,
) -> Usage:
    """Test the twelve features at each recorded batch of a :func:`training_run`.

    The ``"paper"`` protocol takes probabilities and every image, as the paper does. The ``"robust"`` one
    takes log-odds, with the images of a lesion as a group.
    """
    return Usage(analysis_of(DURING, _during, [run], {"protocol": protocol, "alpha": alpha}, analyse, reuse))


def usage_at_the_end(
    runs: Sequence[xr.Dataset],
    *,
    given: str | None = None,
    alpha: float = 0.01,
    analyse: Function | None = None,
    reuse: bool = True,
) -> Usage:
    """Test the final predictions of several runs, grouped by lesion. Each run is a step.

    ``given`` is what to condition on beside the label: ``"collection"``, or the finer ``"source"``.
    """
    check_choice("given", given, (None, "collection", "source"))
    return Usage(analysis_of(AT_THE_END, _at_the_end, runs, {"given": given, "alpha": alpha}, analyse, reuse))


def compare_arms(
    runs: Sequence[xr.Dataset], *, analyse: Function | None = None, reuse: bool = True
) -> xr.Dataset:
    """:func:`featrace.compare` of the pretrained ``runs`` with those from scratch, grouped by lesion."""
    if len({plan_of(run).arm for run in runs}) < 2:
        raise ValueError("runs must hold a pretrained run and one from scratch.")
    return analysis_of(COMPARISON, _arms, runs, {}, analyse, reuse)


def final_costs(
    runs: Sequence[xr.Dataset], *, analyse: Function | None = None, reuse: bool = True
) -> pd.DataFrame:
    """The chapter's ``costs_of`` for each run, with its ``arm`` and ``seed``."""
    return tables_of(analysis_of(COSTS, _costs, runs, {}, analyse, reuse))["costs"]


def lesion_usage(log_odds: xr.DataArray, **options: Any) -> Usage:
    """The chapter's ``usage_of``, on (steps, isic_id) log-odds. It needs the data, and records nothing."""
    return book_function(*USAGE_OF)(log_odds, **options)


def _during(usage_of: Function, runs: Sequence[xr.Dataset], protocol: str, alpha: float) -> xr.Dataset:
    (run,) = runs
    usage = usage_of(run["log_odds"].astype(float), steps=run["batch"].values, protocol=protocol, alpha=alpha)
    return usage.without_inputs().data


def _at_the_end(
    usage_of: Function, runs: Sequence[xr.Dataset], given: str | None, alpha: float
) -> xr.Dataset:
    final = xr.concat([run["log_odds"].isel(batch=-1, drop=True) for run in runs], "run", join="exact")
    return usage_of(final, steps=list(map(run_name, runs)), given=given, alpha=alpha).without_inputs().data


def _arms(compare_runs: Function, runs: Sequence[xr.Dataset]) -> xr.Dataset:
    table = compare_runs(*([run for run in runs if plan_of(run).arm == arm] for arm in ARMS))
    return xr.Dataset.from_dataframe(table.astype({"feature": object}).set_index("feature"))


def _costs(costs_of: Function, runs: Sequence[xr.Dataset]) -> xr.Dataset:
    tables = (costs_of(run).assign(arm=plan_of(run).arm, seed=plan_of(run).seed) for run in runs)
    return entry_of({"costs": pd.concat(tables)})


def analysis_of(
    recipe: Recipe,
    apply: Callable[..., xr.Dataset],
    runs: Sequence[xr.Dataset],
    options: dict[str, Any],
    own: Function | None,
    reuse: bool,
) -> xr.Dataset:
    """``apply`` the shown function, or the notebook's ``own``, to the runs, or load the recorded result."""
    parameters = {"plans": [json.loads(run.attrs["parameters"]) for run in runs], **options}
    return obtain_analysis(
        recipe, parameters, runs, lambda shown: apply(shown, runs, **options), function=own, reuse=reuse
    )


def analysis_recipe(
    name: str, apply: Callable[..., xr.Dataset], fingerprint: Callable[[], str | None], shown: tuple[str, str]
) -> Recipe:
    """The recipe for :func:`analysis_of`, which gets its runs from their plans when it is reproduced."""

    def compute(
        workspace: Path, analyse: Function, plans: list[dict[str, Any]], **options: Any
    ) -> xr.Dataset:
        return apply(analyse, [training_run(Plan.from_parameters(plan)) for plan in plans], **options)

    return Recipe(name, 4, compute, fingerprint, shown)


# These names sort after "isic-training", so that reproducing the entries in order trains first.
DURING = analysis_recipe("isic-usage", _during, of_all_data, USAGE_OF)
AT_THE_END = analysis_recipe("isic-usage-final", _at_the_end, of_data_with_sources, USAGE_OF)
COMPARISON = analysis_recipe("isic-usage-arms", _arms, of_all_data, COMPARE_RUNS)
COSTS = analysis_recipe("isic-usage-costs", _costs, of_all_data, ("isic", "costs_of"))
