"""Plain properties of texts: their words and pairs of words, their length and their manner."""

from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from featrace.inputs.texts import PUNCTUATION, pieces_of, read_texts, words_of
from featrace.typing import Texts

WORD, PAIR = "word: ", "pair: "
MOST_TERMS = 50_000
_NEGATIONS = {
    *("no", "not", "never", "none", "nobody", "nothing"),
    *("nowhere", "neither", "nor", "cannot", "without"),
}


def text_features(
    texts: Texts, other: Texts | None = None, *, least_texts: int = 5, terms: Collection[str] | None = None
) -> pd.DataFrame:
    """Measure each text, and flag the words and the pairs of neighbouring words in it.

    ``length`` counts words, and ``word length`` is their mean number of letters. ``negation`` flags English
    words such as "not" and "isn't". ``punctuation``, ``capitals`` and ``digits`` are shares of the
    characters, and three more columns flag a ``question mark``, an ``exclamation mark`` and a ``final full
    stop``. The flags of words are sparse columns such as ``"word: nobody"`` and ``"pair: is sleeping"``, in
    lower case. An emoji counts as a word, and so does each Chinese or Japanese sign. In Thai, Lao, Khmer and
    Burmese, any two to four neighbouring letters are flagged as a word too.

    Parameters
    ----------
    texts : (n,) strings
        A missing text counts as empty.
    other : (n,) strings, optional
        A second text per row, such as a premise. ``overlap`` is the share of a text's words that it has too.
    least_texts : int
        Words and pairs in fewer texts are left out. So are all but the 50,000 commonest.
    terms : names of columns, optional
        Flag just these words and pairs. Pass an earlier table's ``columns`` to get the same for other texts.

    Examples
    --------
    >>> import featrace as ft
    >>> table = ft.features.text_features(["Nobody is here.", "A dog is here!"], least_texts=1)
    >>> table["word: nobody"].to_numpy().tolist(), table["length"].tolist()
    ([1, 0], [3, 4])
    """
    strings = read_texts(texts, "texts")
    table = manner(strings)
    if other is not None:
        if len(second := read_texts(other, "other")) != len(strings):
            raise ValueError(f"texts has {len(strings)} rows, but other has {len(second)}.")
        table["overlap"] = overlap(strings, second)
    flags, names = term_flags(strings, least_texts, terms)
    table = pd.concat([table, pd.DataFrame.sparse.from_spmatrix(flags, columns=names)], axis=1)
    return table.set_axis(texts.index) if isinstance(texts, pd.Series) else table


def term_flags(
    texts: list[str], least_texts: int, terms: Iterable[str] | None = None
) -> tuple[sparse.csc_array, list[str]]:
    """(texts, terms) of 0 and 1, with the terms' names."""
    from sklearn.feature_extraction.text import CountVectorizer

    wanted = None if terms is None else [name for name in terms if name.startswith((WORD, PAIR))]
    if wanted == [] or (wanted is None and not any(map(words_of, texts))):
        return sparse.csc_array((len(texts), 0), dtype=np.uint8), []
    vectoriser = CountVectorizer(analyzer=_terms, binary=True, dtype=np.uint8, vocabulary=wanted)
    flags = sparse.csc_array(vectoriser.fit_transform(texts))
    names, counts = vectoriser.get_feature_names_out(), np.diff(flags.indptr)
    if wanted is None:  # the vectoriser's own limits raise where they leave no term
        kept = np.argsort(-counts, kind="stable")[: min(MOST_TERMS, np.count_nonzero(counts >= least_texts))]
        flags, names = flags[:, kept], names[kept]
    return flags, names.tolist()


def _terms(text: str) -> list[str]:
    words = words_of(text)
    pieces = [piece for word in words for piece in pieces_of(word)]
    return [WORD + word for word in words + pieces] + [f"{PAIR}{a} {b}" for a, b in pairwise(words)]


def manner(texts: list[str]) -> pd.DataFrame:
    """The dense columns of :func:`text_features`. The escapes are Chinese, Arabic and Hindi punctuation."""
    words, strings = [words_of(text) for text in texts], pd.Series(texts, dtype=object)
    characters = strings.str.len().clip(lower=1)
    return pd.DataFrame(
        {
            "length": [len(each) for each in words],
            "word length": [sum(map(len, each)) / max(len(each), 1) for each in words],
            "negation": [any(word in _NEGATIONS or word.endswith("n't") for word in each) for each in words],
            "punctuation": [len(PUNCTUATION.findall(text)) for text in texts] / characters,
            "capitals": [sum(map(str.isupper, text)) for text in texts] / characters,
            "digits": strings.str.count(r"\d") / characters,
            "question mark": strings.str.contains("[?\uff1f\u061f]"),
            "exclamation mark": strings.str.contains("[!\uff01]"),
            "final full stop": strings.str.rstrip().str.endswith((".", "\u3002", "\u0964")),
        }
    )


def overlap(texts: list[str], others: list[str]) -> list[float]:
    """The share of each text's distinct words that the other has too."""
    pairs = ((set(words_of(text)), words_of(other)) for text, other in zip(texts, others, strict=True))
    return [len(own.intersection(other)) / max(len(own), 1) for own, other in pairs]
