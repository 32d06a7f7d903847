import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featrace.features import text_features
from featrace.inputs.pictures import read_rows
from featrace.inputs.texts import is_running_text, read_texts, words_of

quickly = settings(max_examples=25, derandomize=True, deadline=None, database=None)
FAMILY = "\u200d".join("👩👩👧")
WORDS = [
    "isn't",
    "café",
    "한국어",
    "كَتَبَ",
    "שָׁלוֹם",
    "สวัสดี",
    "नमस्ते",
    "می\u200cروم",
    "狗",
    "😡",
    "👍🏽",
    "🇩🇪",
    FAMILY,
]
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5)


@quickly
@given(st.lists(sentences.map(" ".join), min_size=1, max_size=4), st.integers(0, 4))
def test_every_form_of_texts_gives_the_same_record(texts, gap):
    def holding(missing):
        return [*texts[:gap], missing, *texts[gap:]]

    forms = [holding(missing) for missing in ("", None, np.nan, pd.NA)]
    forms += [pd.Series(holding(None), dtype=dtype) for dtype in (object, "string", "category")]
    forms += [tuple(holding(None)), np.array(holding("")), pl.Series(holding(None)), pa.array(holding(None))]
    forms += [pa.chunked_array([holding(None)]), [unicodedata.normalize("NFD", text) for text in holding("")]]
    for form in forms:
        assert read_texts(form, "texts") == read_rows(form, "texts") == read_texts(holding(""), "texts")
    assert read_rows(iter(holding(None)), "texts").index("") == min(gap, len(texts))


@quickly
@given(sentences, st.sampled_from([" ", ", ", "।", "\n"]))
def test_words_stay_whole_in_any_script(words, gap):
    assert words_of(gap.join(words)) == words


def test_emoji_and_chinese_need_no_spaces():
    assert words_of("Bad😡😡ok狗在❤\ufe0f") == ["bad", "😡", "😡", "ok", "狗", "在", "❤"]


def test_a_thai_word_is_flagged_inside_a_sentence_and_marks_are_no_punctuation():
    table = text_features(["อาหารแพงวันนี้", "แพง", "อาหารวันนี้", "नमस्ते"], least_texts=2)
    assert table["word: แพง"].tolist() == [1, 1, 0, 0]
    assert not table["punctuation"].any()


@pytest.mark.parametrize(("letters", "name", "sentence"), [("狗猫在跑这里今天", 3, 9), ("กขคงจฉชซ", 6, 25)])
def test_sentences_without_spaces_are_running_text_and_names_are_not(letters, name, sentence):
    def levels(length):
        return ["".join(row) for row in np.random.default_rng(0).choice([*letters], (80, length))]

    assert is_running_text(levels(sentence))
    assert not is_running_text(levels(name)) and not is_running_text(levels(sentence)[:20])
