import numpy as np
import pandas as pd
import pytest

from featrace.base.files import data_folder
from featrace_book import isic

# Invented rows in the published shapes. In each, image 1 is a melanoma, 2 a nevus and 3 something else.
LABELLED = {
    "HAM10000": """lesion_id,image_id,dx,dx_type,age,sex,localization
        HAM_1,ISIC_1,mel,histo,70.0,male,back
        HAM_2,ISIC_2,nv,follow_up,,unknown,back
        HAM_3,ISIC_3,bkl,histo,50.0,female,face""",
    "2017": """image_id,melanoma,seborrheic_keratosis
        ISIC_1,1.0,0.0
        ISIC_2,0.0,0.0
        ISIC_3,0.0,1.0""",
    "2019": """image,MEL,NV,BCC,UNK
        ISIC_1_downsampled,1.0,0.0,0.0,0.0
        ISIC_2,0.0,1.0,0.0,0.0
        ISIC_3,0.0,0.0,1.0,0.0""",
    "2020": """image_name,patient_id,lesion_id,sex,age_approx,diagnosis,benign_malignant,target
        ISIC_1,IP_1,IL_1,male,70,melanoma,malignant,1
        ISIC_2,IP_1,IL_2,male,70,nevus,benign,0
        ISIC_3,IP_2,IL_3,female,50,lentigo NOS,benign,0""",
    "old API": """,age_approx,diagnosis,id,name,sex
        0,70,melanoma,5a1,ISIC_1,male
        1,30,nevus,5a2,ISIC_2,female
        2,50,angioma,5a3,ISIC_3,female""",
    "repeated rows": """isic_id,attribution,diagnosis
        ISIC_1,Anonymous,melanoma
        ISIC_1,Anonymous,melanoma
        ISIC_2,Anonymous,nevus
        ISIC_3,Anonymous,scar
        ISIC_2,Anonymous,nevus""",
    "hierarchy": """isic_id,diagnosis_1,diagnosis_2,diagnosis_3,diagnosis_4,diagnosis_5
        ISIC_1,Malignant,Malignant melanocytic proliferations (Melanoma),"Melanoma, NOS",,
        ISIC_2,Benign,Benign melanocytic proliferations,Nevus,"Nevus, Spitz",
        ISIC_3,Malignant,Malignant melanocytic proliferations (Melanoma),Melanoma metastasis,,""",
    "short hierarchy": """isic_id,diagnosis_1,diagnosis_2,diagnosis_3
        ISIC_1,Malignant,Malignant melanocytic proliferations (Melanoma),
        ISIC_2,Benign,Benign melanocytic proliferations,Nevus
        ISIC_3,Benign,Flat melanotic pigmentations - not melanocytic nevus,Lentigo NOS""",
    "translated": """image,diagnosis
        ISIC_1,Mélanome
        ISIC_2,Névus
        ISIC_3,Kératose""",
    "spreadsheet": """\ufeffImage;MEL;NV
        isic_1.jpg;1,0;0,0
        isic_2.jpg;0,0;1,0
        isic_3.jpg;0,0;0,0""",
}
# Images, melanomas, nevi and known ages.
REAL_FILES = {
    "HAM10000_metadata": (40, 0, 0, 40),
    "HAM10000_metadata_mel_nv": (40, 20, 20, 40),
    "HAM10000_metadata_with_dataset": (40, 0, 0, 40),
    "ISIC-2017_Training_Data_metadata": (40, 0, 0, 40),
    "ISIC-2017_Training_Part3_GroundTruth": (40, 11, 29, 0),
    "ISIC_2019_Training_GroundTruth": (40, 11, 29, 0),
    "ISIC_2019_Training_Metadata": (40, 0, 0, 40),
    "ISIC_2020_Training_GroundTruth_v2": (40, 0, 6, 39),
    "archive_api_v1_MSK-2": (40, 8, 28, 40),
    "archive_export_2024_diagnosis": (10, 1, 9, 10),
    "archive_export_anatom_site_1_to_3": (40, 10, 30, 40),
    "archive_export_diagnosis_1_to_4_malignant": (40, 38, 0, 40),
    "archive_export_diagnosis_1_to_5_benign": (40, 0, 36, 40),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(*texts):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text("\n".join(line.strip() for line in text.splitlines()), encoding="utf-8")
        return isic.read_metadata(*paths)

    return write_and_read


@pytest.mark.parametrize("shape", LABELLED)
def test_each_shape_gives_the_same_labels(read, shape):
    assert read(LABELLED[shape])["diagnosis"].to_dict() == {
        "ISIC_1": "melanoma",
        "ISIC_2": "nevus",
        "ISIC_3": "other",
    }


@pytest.mark.parametrize("name", REAL_FILES)
def test_published_files(name):
    path = data_folder() / "isic-metadata-formats" / f"{name}.csv"
    if not path.exists():
        pytest.skip("FEATRACE_DATA has no isic-metadata-formats folder")
    table = isic.read_metadata(path)
    classes = [(table["diagnosis"] == diagnosis).sum() for diagnosis in ("melanoma", "nevus")]
    assert (len(table), *classes, table["age"].count()) == REAL_FILES[name]


def test_labels_and_metadata_join_by_id(read):
    table = read("image_id,age_approximate,sex\nISIC_2,unknown,F\nISIC_1,85+,male", LABELLED["2017"])
    assert table.loc["ISIC_1", ["diagnosis", "age", "sex"]].tolist() == ["melanoma", 85, "male"]
    assert table.loc["ISIC_2", "sex"] == "female"
    assert table["age"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    "text", ["image_name,diagnosis,target\nISIC_1,unknown,0", "image,MEL,NV,UNK\nISIC_1,0.0,0.0,1.0"]
)
def test_an_unknown_diagnosis_is_no_nevus(read, text):
    assert read(text)["diagnosis"].isna().all()


def test_a_missing_annotation_stays_missing(read):
    table = read("""isic_id,pigment_network,negative_network,streaks,milia_like_cyst,globules,patches
        ISIC_1,1,0,1,0,1,1
        ISIC_2,0,0,0,0,0,0
        ISIC_3,1,,,,,""")
    np.testing.assert_array_equal(table[["structures", "patches"]], [[3, 1], [0, 0], [np.nan, np.nan]])


def test_a_disputed_diagnosis_is_dropped_by_name(read):
    with pytest.warns(UserWarning, match="diagnosis of 'ISIC_2'. These images count as unlabelled"):
        table = read(LABELLED["2017"], "isic_id,diagnosis\nISIC_2,melanoma\nISIC_1,melanoma")
    assert table["diagnosis"].isna().tolist() == [False, True, False]


def test_of_disputed_ages_the_first_holds(read):
    with pytest.warns(UserWarning, match="age of 'ISIC_1'"):
        assert read("isic_id,age\nISIC_1,40\nISIC_1,45")["age"].tolist() == [40]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_files(tmp_path, suffix):
    frame = pd.DataFrame(
        {"image": ["ISIC_1", "ISIC_2"], "MEL": [1.0, 0], "NV": [False, True], "age": [40, None]}
    )
    path = tmp_path / f"metadata.{suffix}"
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    table = isic.read_metadata(path)
    assert table["diagnosis"].tolist() == ["melanoma", "nevus"]
    np.testing.assert_array_equal(table["age"], [40, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,diagnosis\nISIC_1,nevus", "image ids belong in a column named"),
        ("isic_id,diagnosis\nISIC_1,nevus\n,nevus", "line 3 has no isic_id"),
        ("isic_id,diagnosis\nISIC_1,nevus\n---,nevus", "line 3 has no isic_id"),
        ("isic_id,age\nISIC_1,old", "age of ISIC_1 is 'old'"),
        ("isic_id,age\nISIC_1,-1", "age of ISIC_1 is '-1'"),
        ("isic_id,sex\nISIC_1,2", "sex of ISIC_1 is '2'"),
        ("image,MEL,NV\nISIC_1,0.7,0.3", "mel of ISIC_1 is '0.7'"),
        ("image,MEL,NV\nISIC_1,1,1", "0 where NV is 1"),
        ("isic_id,Sex,sex\nISIC_1,male,female", "Several columns stand for sex"),
    ],
)
def test_bad_tables_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"0\.csv.*{message}"):
        read(text)


def test_birthmarks_without_pigment_cells_are_no_nevi(read):
    names = ["Nevus sebaceus", "Nevus comedonicus", "Nevus anemicus", "Nevus"]
    table = read("isic_id,diagnosis_3\n" + "\n".join(f"ISIC_{n},{name}" for n, name in enumerate(names)))
    assert table["diagnosis"].tolist() == ["other", "other", "other", "nevus"]


@pytest.mark.parametrize(("benign", "malignant"), [("benign", "malignant"), ("0.0", "1.0")])
def test_the_ground_truth_of_2016_has_no_header(read, benign, malignant):
    table = read(f"ISIC_1,{malignant}\nISIC_2,{benign}\nISIC_3,{malignant}", "image,dx\nISIC_2,nv")
    assert table["diagnosis"].to_dict() == {"ISIC_1": "melanoma", "ISIC_2": "nevus", "ISIC_3": "melanoma"}
