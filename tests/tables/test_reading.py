"""Every way of saving a table gives the clean file's inputs, or a message that names the cause."""

import gzip
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from featrace.tables import selection
from featrace.tables.files import open_table
from featrace.tables.selection import Request, select
from featrace.tables.values import typed_columns

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "label": ["cat", "dog"] * 15,
        "Größe": np.where(np.arange(30) == 3, np.nan, RNG.uniform(500, 3000, 30).round(2)),
        "site": RNG.choice(["arm", "back, upper"], 30),
        **{f"epoch_{step}": RNG.normal(size=30).round(4) for step in (10, 1, 2)},
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
HEADER, BODY = CSV.split("\n", 1)


def read_table(path):
    table = open_table(path)
    return typed_columns(table, table.names)


def chosen(path, encoding="utf-8-sig", **request):
    table = open_table(path, expect="label", encoding=encoding)
    return select(table, Request(**{"label": "label", "predictions": ["epoch_*"], **request})), table.notes


def saved(tmp_path, content):
    (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / "table.csv"


def assert_clean(path, **options):
    inputs, _ = chosen(path, **options)
    assert [name.casefold() for name in inputs["features"]] == ["grösse", "site"]
    np.testing.assert_allclose(inputs["features"].iloc[:, 0], CLEAN["Größe"], rtol=1e-14)
    assert inputs["features"].iloc[:, 1].tolist() == CLEAN["site"].tolist()
    assert inputs["labels"].tolist() == CLEAN["label"].tolist()
    assert list(inputs["predictions"]) == [1, 2, 10]
    np.testing.assert_allclose(inputs["predictions"][10], CLEAN["epoch_10"], rtol=1e-14)


def grouped(mark, group):
    numbers = CLEAN["Größe"].map(
        lambda v: f"{v:_}".replace(".", mark).replace("_", group), na_action="ignore"
    )
    return CLEAN.assign(**{"Größe": numbers}).to_csv(index=False, sep=";", decimal=mark)


TEXTS = {
    "clean": CSV,
    "semicolons and decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "a mark": CSV.encode("utf-8-sig"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "gzip": gzip.compress(CSV.encode()),
    "a hint": "sep=;\r\n" + GERMAN,
    "a title": "Results, by label\nRun:,7\n\n" + CSV,
    "a padded title": "Results;;;;;\r\n;;;;;\r\n" + GERMAN,
    "a footer": CSV + "\nExported today\n",
    "empty rows": CSV.replace("\ndog", "\n\n,,,,,\ndog"),
    "a repeated header": CSV.replace("\ndog", f"\n{HEADER}\ndog", 2),
    "trailing separators": CSV.replace("\n", ",,\n"),
    "untidy headers": " Label ,GRÖSSE\xa0, Site,Epoch 10,EPOCH_1,epoch_2 \n" + BODY,
    "untidy labels": CSV[:-200] + CSV[-200:].replace("\ndog", "\n DOG ").replace("\ncat", "\nCat"),
    "a saved index": CLEAN.to_csv(),
    "an index saved twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "R's row names": CLEAN.to_csv(index_label=False),
    "an identifier": CLEAN.assign(file=[f"{row}.png" for row in range(30)]).to_csv(index=False),
    "thousands with commas": grouped(".", ","),
    "thousands with points": grouped(",", "."),
    "thousands with spaces": grouped(",", "\N{NARROW NO-BREAK SPACE}"),
    "a true minus": CSV.replace("-", "\N{MINUS SIGN}"),
    "tensors": CLEAN.assign(epoch_10=CLEAN["epoch_10"].map("tensor({}, device='cpu')".format)).to_csv(
        index=False
    ),
    **{
        f"missing as {na}": CLEAN.to_csv(index=False, na_rep=na)
        for na in ("NA", "n/a", "None", "NULL", "-", "?", "#N/A")
    },
}


@pytest.mark.parametrize("variant", TEXTS)
def test_text_files(tmp_path, variant):
    assert_clean(saved(tmp_path, TEXTS[variant]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_is_never_guessed(tmp_path, encoding):
    path = saved(tmp_path, GERMAN.encode(encoding))
    with pytest.raises(ValueError, match=r"no text file in utf-8.*--encoding"):
        chosen(path)
    assert_clean(path, encoding=encoding)


def test_a_cell_may_hold_a_whole_document(tmp_path):
    texts = ["short"] * 29 + ["word, " * 30_000 + "\nend"]
    inputs, _ = chosen(saved(tmp_path, CLEAN.assign(text=texts).to_csv(index=False)), verbatim=["text"])
    assert inputs["features"]["text"].tolist() == texts


def test_parquet_and_workbooks_whatever_their_name(tmp_path):
    CLEAN.astype({"site": "category"}).set_axis(RNG.permutation(30)).to_parquet(tmp_path / "a.csv")
    assert_clean(tmp_path / "a.csv")
    with pd.ExcelWriter(tmp_path / "b.xlsx") as writer:
        pd.DataFrame({"Read me": ["first"]}).to_excel(writer, sheet_name="About")
        CLEAN.to_excel(writer, sheet_name="Data", startrow=3, startcol=1)
        writer.sheets["Data"]["A1"] = "A title"
    assert_clean(tmp_path / "b.xlsx")


def test_a_workbook_mixes_real_numbers_with_typed_ones(tmp_path):
    book = openpyxl.Workbook()
    for row in [["size", "b"], [1.234, "x"], ["2,5", "y"], [3, "x"]]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert read_table(tmp_path / "table.xlsx")["size"].tolist() == [1.234, 2.5, 3]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["5%", "12,5 %"], [0.05, 0.125]),
        (["$1,200.50", "(3.5)"], [1200.5, -3.5]),
        (["1e-3", "-inf"], [0.001, -np.inf]),
        (["TRUE", "false"], [1, 0]),
        (["1.234", "999", "2.345.678"], [1234, 999, 2345678]),
        (["none", "ruler"], ["none", "ruler"]),
        (["None", "Mild"], ["None", "Mild"]),
        (["+", "-"], ["+", "-"]),
        (["Benign.", "benign", "benign"], ["benign"] * 3),
        (
            ["5 Jan 2024", "March 3, 2024"],
            [pd.Timestamp(day, tz="UTC") for day in ("2024-01-05", "2024-03-03")],
        ),
        (["13/01/2024", "01/02/2024"], [pd.Timestamp(day, tz="UTC") for day in ("2024-01-13", "2024-02-01")]),
    ],
)
def test_values(tmp_path, column, expected):
    text = pd.DataFrame({"a": "x", "b": column}).to_csv(index=False, sep=";")
    assert read_table(saved(tmp_path, text))["b"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1;1.234\n2;5.678\n", "'1.234' in line 2, which could be a decimal or a thousand"),
        ('a,b\n1,"1,234"\n2,7\n', "'1,234' in line 2, which could be a decimal or a thousand"),
        ("a,b\n1,2.5\n2,3.5\n3,4..5\n", "Column 'b' holds numbers, but line 4 has '4..5'"),
        (
            "a,b\n" + "".join(f"1,{kg} kg\n" for kg in range(20)),
            "numbers with a unit or sign, such as '0 kg' in line 2",
        ),
        ("a,b\n1,01/02/2024\n2,03/04/2024\n", "could have the day or the month first"),
        ("a,b\n1,13/01/2024 10:00 CET\n2,01/02/2024 10:00 CET\n", "which cannot be read"),
        ("a,b,c\n1,7,0,5\n0,8,2,5\n1,9,3,5\n", "Line 2 has 4 values, but the header has 3"),
        ("a,b\n1,2\n1,2\n1,2\n3,4,5\n", "Line 5 has 3 values, but the header has 2"),
        ('a,b\n1,2\n3,"4\n5,6\n7,8\n9,9\n', "a quote is not closed"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n", "has a header but no rows"),
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is no text file"),
        (b"PAR1 cut short", "damaged Parquet"),
        (b"PK\x03\x04 cut short", "cannot be read as an xlsx workbook"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
        (gzip.compress(CSV.encode())[:-30], "damaged gzip"),
        ("a,b\n1,Ё\n".encode()[:-1] + b"\xff\n", "name its encoding with --encoding"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_table(saved(tmp_path, content))


def test_options_settle_what_is_ambiguous(tmp_path):
    path = saved(tmp_path, "label;epoch_1;x;stage;patient\na;1;1.234;1;007\nb;2;5.678;2;7\nb;3;1;3b;7\n")
    inputs, _ = chosen(path, decimal=",", categorical=["stage"], groups="patient")
    assert inputs["features"].to_dict("list") == {"x": [1234, 5678, 1], "stage": ["1", "2", "3b"]}
    assert inputs["groups"].tolist() == ["007", "7", "7"]


def test_skipped_columns_get_a_note_and_can_be_named(tmp_path):
    path = saved(tmp_path, TEXTS["an identifier"])
    assert "Column 'file' is skipped: it looks like an identifier" in chosen(path)[1][0]
    assert list(chosen(path, features=["FILE,gr*"], given=["site"])[0]["features"]) == [
        "file",
        "Größe",
        "site",
    ]


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["run2_e10", "run2_e9"], [9, 10]),
        (["t0.5", "t0.25"], [0.25, 0.5]),
        (["e2_b1", "e1_b10", "e1_b2"], ["e1_b2", "e1_b10", "e2_b1"]),
        (["before", "after"], ["before", "after"]),
        (["epoch_7"], [7]),
    ],
)
def test_steps_come_in_natural_order(tmp_path, names, steps):
    path = saved(tmp_path, CLEAN[["label", "site"]].assign(**dict.fromkeys(names, 1)).to_csv(index=False))
    assert list(chosen(path, predictions=names)[0]["predictions"]) == steps


def test_a_column_per_class(tmp_path):
    columns = {
        f"epoch_{step}_{name}": step + value for step in (10, 2) for name, value in (("dog", 1), ("cat", 0))
    }
    inputs, _ = chosen(saved(tmp_path, CLEAN[["label", "site"]].assign(**columns).to_csv()), per_class=True)
    assert inputs["classes"] == ["cat", "dog"]
    assert {step: frame.iloc[0].tolist() for step, frame in inputs["predictions"].items()} == {
        2: [2, 3],
        10: [10, 11],
    }


@pytest.mark.parametrize("limit", selection.LIMITS)
def test_limits_refuse_before_the_body_is_read(tmp_path, monkeypatch, limit):
    monkeypatch.setitem(selection.LIMITS, limit, 1)
    monkeypatch.setattr(selection, "typed_columns", lambda *_, **__: pytest.fail("the body was read"))
    with pytest.raises(ValueError, match=re.escape(f"{limit}, and the limit is 1.")):
        chosen(saved(tmp_path, CSV))


@pytest.mark.parametrize("content", [CSV, CSV.rstrip(), "A title\n" + CSV, CSV.replace("\n", "\r")])
def test_the_limit_on_rows_counts_the_rows_below_the_header(tmp_path, content):
    assert open_table(saved(tmp_path, content), expect="label").rows == 30


def with_ids(tmp_path, levels):
    ids = [*(row % levels for row in range(29)), "1O"]
    return saved(tmp_path, CLEAN.assign(image_id=ids).to_csv(index=False))


@pytest.mark.parametrize(
    ("levels", "request_"),
    [(29, {"features": ["image_id"]}), (29, {"given": ["image_id"]}), (29, {"label": "image_id"}), (5, {})],
)
def test_a_typo_never_turns_numbered_ids_into_categories(tmp_path, levels, request_):
    with pytest.raises(ValueError, match="'image_id' holds numbers, but line 31 has '1O'"):
        chosen(with_ids(tmp_path, levels), **request_)


def test_ids_that_are_skipped_or_groups_may_mix_numbers_and_text(tmp_path):
    inputs, notes = chosen(with_ids(tmp_path, 29))
    assert list(inputs["features"]) == ["Größe", "site"] and "'image_id' is skipped" in notes[0]
    assert chosen(with_ids(tmp_path, 29), groups="image_id")[0]["groups"].nunique() == 30


def test_categorical_keeps_letter_case_apart(tmp_path):
    path = saved(tmp_path, "label,x,epoch_1\na,1,A\nA,2,a\nb,3,B\n")
    inputs, notes = chosen(path)
    assert inputs["labels"].tolist() == ["a", "a", "b"] and "--categorical 'label' keeps" in notes[0]
    inputs, _ = chosen(path, categorical=["label", "epoch_1"])
    assert (inputs["labels"].tolist(), inputs["predictions"][1].tolist()) == (list("aAb"), list("Aab"))


def test_a_formula_that_gives_empty_text_is_missing(tmp_path):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in [["a", "b"], [1, 2], [2, '=IF(A3>1,"",1)'], [3, 4]]:
        book.active.append(row)
    book.save(stream)
    with zipfile.ZipFile(stream) as source, zipfile.ZipFile(tmp_path / "table.xlsx", "w") as computed:
        for name in source.namelist():  # as Excel stores the result
            computed.writestr(name, source.read(name).replace(b'<c r="B3">', b'<c r="B3" t="str">'))
    np.testing.assert_array_equal(read_table(tmp_path / "table.xlsx")["b"], [2, np.nan, 4])


@pytest.mark.parametrize(("second", "noted"), [(0.7, True), (0.4, False)])
def test_numbered_probabilities_that_sum_to_one_get_a_note(tmp_path, second, noted):
    path = saved(tmp_path, CLEAN[["label", "site"]].assign(p_0=0.3, p_1=second).to_csv(index=False))
    assert any("add --per-class" in note for note in chosen(path, predictions=["p_*"])[1]) == noted


def test_columns_per_class_may_be_named_yes_and_no(tmp_path):
    path = saved(tmp_path, "label,x,epoch_1_yes,epoch_1_no\nyes,1,5,6\nno,2,7,8\n")
    inputs, _ = chosen(path, per_class=True)
    assert inputs["classes"] == [0, 1] and list(inputs["predictions"][1]) == ["epoch_1_no", "epoch_1_yes"]


def test_many_numbered_classes_with_a_column_each_are_no_regression(tmp_path):
    table = CLEAN[["site"]].assign(label=np.arange(30) % 15, **{f"epoch_1_{c}": c for c in range(15)})
    inputs, _ = chosen(saved(tmp_path, table.to_csv(index=False)), per_class=True)
    assert inputs["labels"].dtype.kind == "i" and inputs["classes"] == list(range(15))
