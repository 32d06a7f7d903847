"""Texts as plain strings, and their words in any script."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import regex

from featrace.inputs.columns import as_series

# Chinese and Japanese have no spaces, so each sign counts as a word. Thai and its neighbours have none
# either, but spell their words with several letters.
_SIGN = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
_LETTER = rf"[\w--{_SIGN}--{_UNSPACED}--{_EMOJI}]"  # with its accents and vowel marks
_INSIDE = "['\N{HEBREW PUNCTUATION GERESH}\N{HEBREW PUNCTUATION GERSHAYIM}]"
_WORDS = regex.compile(
    rf"{_LETTER}+(?:{_INSIDE}{_LETTER}+)?|[{_UNSPACED}&&\w]+|(?={_SIGN}|{_EMOJI})\X", regex.VERSION1
)
PUNCTUATION = regex.compile(rf"[^\w\s{_EMOJI}]", regex.VERSION1)
_UNSPACED_LETTER = regex.compile(rf"(?={_UNSPACED})\X")
_SAME_WORD = {ord("\N{RIGHT SINGLE QUOTATION MARK}"): "'", ord("\N{VARIATION SELECTOR-16}"): None}


def read_texts(texts: Any, argument: str) -> list[str]:
    """A missing text is empty. Letters and their accents are composed, however they were typed."""
    if isinstance(texts, str):
        raise ValueError(f"{argument} must hold a text per row, but is a single one. Put it in a list.")
    values = as_series(texts if hasattr(texts, "__len__") else list(texts), argument).astype(object)
    strings = values.where(values.notna(), "").tolist()
    for row, text in enumerate(strings):
        if not isinstance(text, str):
            raise ValueError(f"{argument} must hold strings, but row {row} has {text!r:.40}.")
    return [unicodedata.normalize("NFC", text) for text in strings]


def words_of(text: str) -> list[str]:
    """The words in lower case. An emoji is a word, and so is a stretch of Thai between two spaces."""
    return _WORDS.findall(text.lower().translate(_SAME_WORD))


def pieces_of(word: str) -> list[str]:
    """Any two to four neighbouring letters of a script such as Thai, since words may begin anywhere."""
    letters = [] if word.isascii() else _UNSPACED_LETTER.findall(word)
    return ["".join(letters[at : at + size]) for size in (2, 3, 4) for at in range(len(letters) - size + 1)]


def is_running_text(levels: Sequence[Any]) -> bool:
    """Whether a column's different values are over 50 strings of about three words or more."""
    joined, count = "".join(map(str, levels[:1000])), min(len(levels), 1000)
    gaps = (
        joined.count(" ") + len(regex.findall(_SIGN, joined)) / 3 + len(_UNSPACED_LETTER.findall(joined)) / 5
    )
    return len(levels) > 50 and gaps >= 2 * count
