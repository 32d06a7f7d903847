"""The rows behind a dependence, as thumbnails or sentences: those at either end of a feature."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from featrace.base.messages import shortened
from featrace.inputs.pictures import read_rows, thumbnail
from featrace.interactive.controls import escaped, notes_html
from featrace.interactive.dependence import Dependence

MOST_PICTURES, MOST_TEXTS, SIDE = 6, 3, 56


class Examples:
    """``items`` has an image or a text for each row of a result."""

    def __init__(self, items: Any, dependence: Dependence) -> None:
        self._items = read_rows(items, "examples")
        self._dependence = dependence
        self._most = MOST_TEXTS if isinstance(self._items, list) else MOST_PICTURES
        if len(self._items) != dependence.study.n:
            raise ValueError(
                f"examples has {len(self._items):,} rows, but the result has {dependence.study.n:,}."
            )

    def ends(self, step: int, feature: int, output: int) -> dict[str, np.ndarray]:
        """Rows with the feature's highest and lowest values, under a title each.

        Categories are ordered by their predictions. Among equal values, as of a flag, the rows whose
        predictions are moved furthest come first.
        """
        column = list(self._dependence.study.features.values())[feature]
        rows = np.flatnonzero(~column.missing)
        if not len(rows):
            return {}
        moved = self._dependence.beyond_label(self._dependence.scores[step, rows, output], rows)
        moved, values = np.nan_to_num(moved, posinf=0, neginf=0), column.values[rows]
        keys = (
            pd.Series(moved).groupby(values).transform("mean") if column.levels else pd.Series(values).rank()
        )
        order = rows[np.lexsort((moved * (1 if (keys - keys.mean()) @ moved >= 0 else -1), keys))]
        ends = {}
        for side, chosen in {"Highest": order[::-1][: self._most], "Lowest": order[: self._most]}.items():
            value = column.values[chosen[0]]
            if column.levels:
                chosen = chosen[column.values[chosen] == value]
            name = shortened(column.levels[int(value)], 60) if column.levels else f"{value:.3g}"
            ends[f"{side}{' predictions' * bool(column.levels)}: {name}"] = chosen
        return ends

    def html(self, step: int, feature: int, output: int) -> str:
        return "".join(
            notes_html([title]) + "".join(map(self._shown, rows))
            for title, rows in self.ends(step, feature, output).items()
        )

    def _shown(self, row: int) -> str:
        if isinstance(self._items, list):
            style = "border-left: 3px solid #8C8C8C; padding-left: 8px; margin: 2px 0; line-height: 1.4"
            return f'<div style="{style}">{escaped(shortened(self._items[row], 200))}</div>'
        png = base64.b64encode(thumbnail(self._items[row], SIDE)).decode()
        return f'<img src="data:image/png;base64,{png}" alt="Row {row}" style="margin-right: 4px">'
