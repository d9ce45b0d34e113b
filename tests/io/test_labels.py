import pytest
from samples import write

from gpushape.errors import InputError
from gpushape.io.labels import find_labels

IDS = ["a/1.png", "a/2.png", "b/3.png"]


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        ("leaf1/a.png leaf1/b.png leaf2/a.png", "leaf1 leaf1 leaf2"),
        ("device0-1.gif device0-02.gif sea_snake-1.gif", "device0 device0 sea_snake"),
        ("set/oak1.png set/oak2.png set/elm1.png", "oak oak elm"),
        ("a.csv#oak_1 a.csv#oak_2 a.csv#elm_1", "oak oak elm"),
        ("train/oak-1.png val/oak-2.png val/elm-1.png train/elm-2.png", "oak oak elm elm"),
        ("train/oak/1.png Val/oak/2.png test2017/elm/1.png", "oak oak elm"),
        ("oak/fold1/a.png oak/fold2/a.png elm/fold1/a.png", "oak oak elm"),
        ("train/1.png train/2.png bus/1.png", "train train bus"),
    ],
)
def test_labels_are_found_without_being_told_where(ids, labels):
    assert find_labels(ids.split()) == labels.split()


def test_categories_gather_numbered_folders():
    assert find_labels(["cup1/a.png", "cup10/a.png"], "categories") == ["cup", "cup"]


def test_labels_from_metadata():
    metadata = [{"category": 0, "site": "x"}, {"category": 1, "site": "y"}, {"category": 1}]
    assert find_labels(IDS, metadata=metadata) == ["0", "1", "1"]
    with pytest.raises(InputError, match=r"1 of 3 shapes have no field 'site': b/3.png"):
        find_labels(IDS, "site", metadata)


@pytest.mark.parametrize(
    "text",
    [
        "a/1.png,x\na/2.png,y\nb/3.png,x",
        "\ufeffid;label\r\n\r\na\\1.png;x\r\n./a/2.png ; y\r\nb/3.png;x\r\n;\r\n",
        "My labels\nclass\tsite\tfile\nx\tq\t1.png\ny\tq\t2.png\nx\tq\t3.png\nz\tq\t4.png\n",
        "image,kind\n1,x\n2,y\n3,x\n",
    ],
)
def test_labels_from_a_csv(tmp_path, text):
    assert find_labels(IDS, write(tmp_path / "labels.csv", text)) == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.png,x\n2.png,y\n", "1 of 3 shapes have no label"),
        ("1.png,x\n1.png,y\n", "several labels"),
        ("7.png,x\n", "names none of the shapes"),
        ("id,a,b\n1.png,x,y\n", "the title 'label'"),
    ],
)
def test_a_faulty_csv_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        find_labels(IDS, write(tmp_path / "labels.csv", text))


@pytest.mark.parametrize(
    ("ids", "how", "cause"),
    [
        (["a.png", "b.png"], "auto", "found no labels"),
        ([1, 2, 3], "auto", "found no labels"),
        ([*IDS, "loose.png"], "auto", "no class folder: loose.png"),
        (IDS, "absent.csv", "no file or metadata field"),
    ],
)
def test_missing_labels_get_their_cause(ids, how, cause):
    with pytest.raises(InputError, match=cause):
        find_labels(ids, how)
