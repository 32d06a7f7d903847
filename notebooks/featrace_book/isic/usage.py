"""Which lesion features the recorded predictions depend on, as recorded runs without any image's values."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from scipy.special import expit

from featrace.features.lesions import LESION_FEATURES
from featrace.independence.settings import check_choice
from featrace.usage.analysis import feature_usage
from featrace.usage.comparison import compare
from featrace.usage.result import Usage
from featrace_book.isic.features import measured_test_images, of_all_data, of_data_with_sources
from featrace_book.isic.plan import Plan, plan_of, run_name
from featrace_book.isic.training import training_run
from featrace_book.recording import Recipe, obtain_analysis


def usage_during_training(
    run: xr.Dataset, *, protocol: str, alpha: float = 0.01, reuse: bool = True
) -> Usage:
    """Test the twelve features at each recorded batch of a :func:`training_run`.

    The ``"paper"`` protocol takes probabilities and every image, as the paper does. The ``"robust"`` one
    takes log-odds and one image per lesion.
    """
    return Usage(_obtain(DURING, _during, [run], {"protocol": protocol, "alpha": alpha}, reuse))


def usage_at_the_end(
    runs: Sequence[xr.Dataset], *, given: str | None = None, alpha: float = 0.01, reuse: bool = True
) -> Usage:
    """Test the final predictions of several runs, with one image per lesion. Each run is a step.

    ``given`` is what to condition on beside the label: ``"collection"``, or the finer ``"source"``.
    """
    check_choice("given", given, (None, "collection", "source"))
    return Usage(_obtain(AT_THE_END, _at_the_end, runs, {"given": given, "alpha": alpha}, reuse))


def compare_arms(runs: Sequence[xr.Dataset], *, reuse: bool = True) -> xr.Dataset:
    """:func:`featrace.compare` of the pretrained ``runs`` with those from scratch, one image per lesion."""
    if len({plan_of(run).arm for run in runs}) < 2:
        raise ValueError("runs must hold a pretrained run and one from scratch.")
    return _obtain(ARMS, _arms, runs, {}, reuse)


def _during(runs: Sequence[xr.Dataset], protocol: str, alpha: float) -> xr.Dataset:
    (run,) = runs
    log_odds = run["log_odds"].astype(float)
    predictions = expit(log_odds) if protocol == "paper" else log_odds
    return (
        lesion_usage(predictions, steps=run["batch"].values, protocol=protocol, alpha=alpha)
        .without_inputs()
        .data
    )


def _at_the_end(runs: Sequence[xr.Dataset], given: str | None, alpha: float) -> xr.Dataset:
    final = xr.concat([run["log_odds"].isel(batch=-1, drop=True) for run in runs], "run", join="exact")
    return (
        lesion_usage(final, steps=list(map(run_name, runs)), given=given, alpha=alpha).without_inputs().data
    )


def _arms(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    arms: dict[str, list[Usage]] = {"pretrained": [], "from scratch": []}
    for run in runs:
        arms[plan_of(run).arm].append(
            lesion_usage(run["log_odds"].isel(batch=[-1]), steps=[0], tests=["rcot"])
        )
    table = compare(*arms.values()).astype({"feature": object})
    return xr.Dataset.from_dataframe(table.set_index("feature"))


def lesion_usage(predictions: xr.DataArray, *, given: str | None = None, **options: Any) -> Usage:
    """Join (steps, isic_id) predictions with the features and labels of the data folder."""
    images: pd.DataFrame = measured_test_images().loc[predictions["isic_id"].values]
    return feature_usage(
        images[[*LESION_FEATURES, *([given] if given else [])]],
        predictions.values,
        images["melanoma"],
        given=[given] if given else None,
        groups=None if options.get("protocol") == "paper" else images["lesion"],
        **options,
    )


def _obtain(
    recipe: Recipe,
    analyse: Callable[..., xr.Dataset],
    runs: Sequence[xr.Dataset],
    options: dict[str, Any],
    reuse: bool,
) -> xr.Dataset:
    parameters = {"plans": [json.loads(run.attrs["parameters"]) for run in runs], **options}
    return obtain_analysis(recipe, parameters, runs, lambda: analyse(runs, **options), reuse=reuse)


def _recipe(name: str, analyse: Callable[..., xr.Dataset], fingerprint: Callable[[], str | None]) -> Recipe:
    def compute(workspace: Path, plans: list[dict[str, Any]], **options: Any) -> xr.Dataset:
        return analyse([training_run(Plan.from_parameters(plan)) for plan in plans], **options)

    return Recipe(name, 2, compute, fingerprint)


# These names sort after "isic-training", so that reproducing the entries in order trains first.
DURING = _recipe("isic-usage", _during, of_all_data)
AT_THE_END = _recipe("isic-usage-final", _at_the_end, of_data_with_sources)
ARMS = _recipe("isic-usage-arms", _arms, of_all_data)
