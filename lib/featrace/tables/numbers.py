"""Numbers as they are written in different countries and programs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_DIGIT_GROUP = "(\\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](\\d{3})"
_CURRENCY = "[$€£¥]"
# What programs and people put around a number, in the order in which it comes off.
_WRAPPERS = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (r"""^'|^="(.*)"$""", r"\1"),
    (r"^(?:tensor|np\.float\d+|np\.int\d+)\(([^,()]*)(?:,.*)?\)$", r"\1"),
    (r"^\[ ?([^ ]*) ?\]$", r"\1"),
    (f" ?{_CURRENCY} ?", ""),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
    (r"^\+", ""),
    (_DIGIT_GROUP, r"\1\2"),
    (_DIGIT_GROUP, r"\1\2"),  # again, since the matches of one pass cannot overlap
)
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    decimal, group = f"[{mark}]", f"[{_OTHER[mark]}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return rf"(?i)-?(?:(?:{whole}(?:{decimal}\d*)?|{decimal}\d+)(?:e[+-]?\d+)?|inf|infinity)"


@dataclass(frozen=True)
class Spellings:
    """A column's values without their wrappers, and which of them each decimal mark can read."""

    bare: pd.Series
    scale: np.ndarray
    fits: dict[str, np.ndarray]

    @property
    def numeric(self) -> np.ndarray:
        return self.fits["."] | self.fits[","]

    @property
    def ambiguous(self) -> np.ndarray:
        """Such as 1,234: a thousand with one mark, and about one with the other."""
        return self.fits["."] & self.fits[","] & self.bare.str.contains("[.,]").to_numpy(bool)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value can only be read with."""
        return {mark for mark, fits in self.fits.items() if (fits & ~self.fits[_OTHER[mark]]).any()}

    def read(self, preferred: str) -> np.ndarray:
        """Each value by the mark that fits it, and by ``preferred`` where both do."""
        numbers = np.full(len(self.bare), np.nan)
        for mark in (_OTHER[preferred], preferred):
            plain = self.bare[self.fits[mark]].str.replace(_OTHER[mark], "").str.replace(mark, ".")
            numbers[self.fits[mark]] = plain.astype("float64[pyarrow]").to_numpy(float)
        return numbers / self.scale


def spellings(texts: pd.Series) -> Spellings:
    """For values that are present and tidied."""
    percent = texts.str.endswith("%").to_numpy(bool)
    bare = texts.str.rstrip("% ")
    if not bare.str.fullmatch(r"[-\d.,eE]*\d").all():
        for wrapper, inside in _WRAPPERS:
            bare = bare.str.replace(wrapper, inside, regex=True)
    fits = {mark: bare.str.fullmatch(_pattern(mark)).to_numpy(bool) for mark in _OTHER}
    return Spellings(bare, np.where(percent, 100.0, 1.0), fits)
