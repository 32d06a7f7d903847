"""Dates that are written as text, for the library and the command line alike."""

import pandas as pd

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:[a-z]*)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ].*)?|(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
_NAMED = rf"\d\d?\.?[ -]{_MONTH}[ -]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}"
DATE = rf"(?:{_YEAR_FIRST}|(?:{_NAMED})(?:,? \d\d?:.*)?|\d\d?[-/.]\d\d?[-/.]\d{{4}}(?: .*)?)"
EXIF_DAY = r"^(\d{4}):(\d\d):(\d\d) "  # as cameras write it


class UnclearDatesError(ValueError):
    """``where`` is the index of a text that shows the ``problem``."""

    def __init__(self, where: object, problem: str) -> None:
        super().__init__(where, problem)
        self.where, self.problem = where, problem


def read_dates(texts: pd.Series) -> pd.Series | None:
    """Times in UTC, or None unless every text is written like a date."""
    for some in (texts.iloc[:1], texts):  # the first spares a column of other text the work
        some = some.str.strip().str.replace(EXIF_DAY, r"\1-\2-\3 ", regex=True)
        if some.empty or not some.str.fullmatch(DATE).all():
            return None
    if some.str.match(rf"(?:\d{{4}}|(?:\d\d?\.?[ -])?{_MONTH})").all():
        readings = [pd.to_datetime(some, format="mixed", yearfirst=True, utc=True, errors="coerce")]
    else:
        fields = some.str.extract(r"(\d+)\D(\d+)\D(\d+)(.*)").fillna("")
        orders = [(1, 0)] if some.str.contains(r"^\d+\.").all() else [(1, 0), (0, 1)]
        spelled = (fields[2] + "-" + fields[month] + "-" + fields[day] + fields[3] for month, day in orders)
        readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce") for text in spelled]
    whole = [dates for dates in readings if dates.notna().all()]
    if len(whole) == 1 or (whole and whole[0].equals(whole[1])):
        return whole[0]
    raise UnclearDatesError(
        (readings[0] != readings[-1]).idxmax(),
        "could have the day or the month first" if whole else "cannot be read",
    )
