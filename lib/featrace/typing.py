"""The types that featrace's public calls take, for annotations."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Literal, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike
from PIL.Image import Image

#: A value per row: an array, a list, a pandas series, or a tensor on any device.
Values: TypeAlias = ArrayLike | pd.Series | Sequence[Hashable]
#: A column per feature: a data frame, a dict of columns, or an (n, features) array, dense or sparse.
Features: TypeAlias = pd.DataFrame | Mapping[str, Values] | Mapping[int, Values] | ArrayLike
#: (n, dimensions) numbers.
Embeddings: TypeAlias = ArrayLike | pd.DataFrame
#: An image per row: one array or tensor, or a list of arrays, tensors, PIL images or paths.
Images: TypeAlias = ArrayLike | Iterable[ArrayLike | Image | str | PathLike[str]]
Texts: TypeAlias = Iterable[str | None]
#: One step's predictions, (n,) or (n, classes).
Outputs: TypeAlias = Values | pd.DataFrame
#: One step's predictions or several steps': stacked along a first axis, in a list, or in a dict by step.
Predictions: TypeAlias = Outputs | Sequence[Outputs] | Mapping[int, Outputs] | Mapping[str, Outputs]
#: The name of a column of the features, and one or more of them.
Name: TypeAlias = str | int
Names: TypeAlias = Name | Sequence[Name]
Step: TypeAlias = float | str
#: A number per step, such as the accuracy.
Curve: TypeAlias = ArrayLike | Mapping[int, float] | Mapping[str, float]
FilePath: TypeAlias = str | PathLike[str]

ProtocolName: TypeAlias = Literal["robust", "paper"]
Correction: TypeAlias = Literal["fdr"] | None
Missing: TypeAlias = Literal["test", "omit"]
Task: TypeAlias = Literal["auto", "classification", "regression", "multilabel"]
#: What a map shows: how many tests reject, or the effect.
Shown: TypeAlias = Literal["tests", "effect"]
Metric: TypeAlias = Literal[
    "accuracy", "balanced_accuracy", "roc_auc", "log_loss", "absolute_error", "squared_error"
]
#: A class, several classes, ``"all"``, or None for the default.
OutputChoice: TypeAlias = Hashable | Sequence[Hashable]
