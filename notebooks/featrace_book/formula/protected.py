"""gplearn's protected functions on arrays, apart from SymPy so that typed formulas can use them too."""

from collections.abc import Callable

import numpy as np

SMALL = 0.001  # where gplearn's log and division stop being the plain ones
LARGE = 50.0  # where the exp of the searches stops being the plain one

PROTECTED: dict[str, Callable[..., np.ndarray]] = {
    "plog": lambda x: np.where(np.abs(x) > SMALL, np.log(np.abs(x)), 0.0),
    "pdiv": lambda x, y: np.where(np.abs(y) > SMALL, np.divide(x, y), 1.0),
    "min": np.minimum,
}
