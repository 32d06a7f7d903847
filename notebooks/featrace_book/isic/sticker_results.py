"""What a pasted sticker does to each run, in a few numbers.

``records`` has a row per arm, seed and batch. Its ``hidden`` is the share of the test melanomas that are
found with the control and not with the sticker, less the reverse, and ``hidden_low`` is the lower end of its
95% interval. Its ``harm`` is what :func:`featrace.reliance` makes of the unedited annotated test images.
"""

import numpy as np
import pandas as pd

from featrace_book.isic.results import PHASE

LASTING = 3  # records in a row; among a hundred, one or two leave out zero by chance


def by_run(records: pd.DataFrame) -> pd.DataFrame:
    """Per arm and seed: when the hiding begins, and the means of the last fifth of training.

    The ``onset`` is the first batch from which the interval of ``hidden`` lies above zero in ``LASTING``
    records in a row. ``for_good`` is the first such batch after which it never fails in as many.
    ``correlation`` is the rank correlation of ``harm`` and ``hidden`` over the records.
    """
    return records.groupby(["arm", "seed"], sort=False).apply(_of_one_run, include_groups=False)


def _of_one_run(records: pd.DataFrame) -> pd.Series:
    ahead = (records["hidden_low"] > 0).rolling(LASTING).sum().shift(1 - LASTING)
    onsets, lapses = records["batch"][ahead == LASTING], records["batch"][ahead == 0]
    late = records[records["batch"] > (1 - PHASE) * records["batch"].max()]
    varies = records[["harm", "hidden"]].dropna().nunique().min() > 1
    return pd.Series(
        {
            "onset": onsets.min(),
            "for_good": onsets[onsets > max(lapses, default=-1)].min(),
            **late[["as_is", "with_control", "with_sticker", "hidden", "harm"]].mean(),
            "correlation": records["harm"].corr(records["hidden"], method="spearman") if varies else np.nan,
        }
    )
