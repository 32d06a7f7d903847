"""One verdict per feature for a whole run."""

import numpy as np
import pandas as pd
import xarray as xr
from joblib import cpu_count

from featrace.independence.blocks import lay_out
from featrace.independence.maximum import familywise_pvalues
from featrace.independence.threads import single_threaded_blas
from featrace.usage.layout import options_of, scores_of, study_of
from featrace.usage.verdicts import UNTESTABLE, as_verdicts, vote_pvalues


def run_pvalues(data: xr.Dataset) -> np.ndarray:
    """(steps, features) p-values, adjusted for all cells of the run. NaN where untestable."""
    study, scores = study_of(data), scores_of(data)
    tested = data["verdict"].values != UNTESTABLE
    live, pvalues = np.flatnonzero(tested.any(axis=1)), np.full(tested.shape, np.nan)
    if len(live):
        outputs = [output for step in live for output in scores[step].T]
        with single_threaded_blas():
            layout = lay_out(list(study.features.values()), study.conditions, study.options.seed)
            cells = familywise_pvalues(layout, outputs, study.options.settings(workers=cpu_count()))
        pvalues[live] = cells.reshape(len(live), scores.shape[2], -1).min(axis=1)
    return np.where(tested, pvalues, np.nan)


def summarise(data: xr.Dataset, pvalues: np.ndarray) -> pd.DataFrame:
    """A cell counts where the vote finds it and it also stands out among all cells of the run."""
    tested = data["verdict"].values != UNTESTABLE
    options = options_of(data)
    pvalues = np.maximum(pvalues, vote_pvalues(data["pvalue"].values, options))
    flagged = pvalues < options.alpha
    found, features = flagged.any(axis=0), np.arange(tested.shape[1])
    steps = pd.array(data["step"].values.tolist())

    def last(mask: np.ndarray) -> np.ndarray:
        return len(mask) - 1 - mask[::-1].argmax(axis=0)

    effects = {
        name: data[name].values[last(tested), features] for name in ("effect", "effect_low", "effect_high")
    }
    return pd.DataFrame(
        {
            "feature": data["feature"].values,
            "verdict": as_verdicts(found, tested.any(axis=0)),
            "onset": steps.take(np.where(found, flagged.argmax(axis=0), -1), allow_fill=True),
            "until": steps.take(np.where(found, last(flagged), -1), allow_fill=True),
            **effects,
            "pvalue": np.fmin.reduce(pvalues),
            "n": data["n"].values,
            "reason": np.where(tested.any(axis=0), "", data["reason"].values[-1]),
        }
    )
