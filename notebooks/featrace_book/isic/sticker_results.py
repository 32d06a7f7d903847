"""What a pasted sticker does to each run, in a few numbers. They were fixed before any run had been made.

``records`` has a row per arm, seed and batch. Its ``hidden`` is the share of the test melanomas that are
found with the control and not with the sticker, less the reverse, and ``hidden_low`` is the lower end of its
95% interval. Its ``harm`` is what :func:`featrace.reliance` makes of the unedited annotated test images.
"""

import numpy as np
import pandas as pd

from featrace_book.isic.results import PHASE

LASTING = 3  # records in a row; among a hundred, one or two leave out zero by chance


def by_run(records: pd.DataFrame) -> pd.DataFrame:
    """Per arm and seed: the ``onset``, the means of the last fifth of training, and how far the two agree.

    The onset is the first batch from which the interval of ``hidden`` lies above zero in ``LASTING`` records
    in a row. ``correlation`` is the rank correlation of ``harm`` and ``hidden`` over the records.
    """
    return records.groupby(["arm", "seed"], sort=False).apply(_of_one_run, include_groups=False)


def _of_one_run(records: pd.DataFrame) -> pd.Series:
    lasting = (records["hidden_low"] > 0).rolling(LASTING).sum().shift(1 - LASTING) == LASTING
    late = records[records["batch"] > (1 - PHASE) * records["batch"].max()]
    varies = records[["harm", "hidden"]].dropna().nunique().min() > 1
    return pd.Series(
        {
            "onset": records["batch"][lasting].min(),
            **late[["as_is", "with_control", "with_sticker", "hidden", "harm"]].mean(),
            "correlation": records["harm"].corr(records["hidden"], method="spearman") if varies else np.nan,
        }
    )
