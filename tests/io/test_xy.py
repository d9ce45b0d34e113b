import numpy as np
import pytest
import torch
from samples import F, blob, findings, only_shape, reasons, rows, write

from gpushape import io

A, B = blob(), blob(30, seed=1, centre=(60, 45))
CLEAN = rows(A)
NUMBERED = "".join(f"{n},{x},{y}\n" for n, (x, y) in enumerate(A.tolist()))

ONE_OUTLINE = {
    "clean": CLEAN,
    "header": "x,y\n" + CLEAN,
    "other header": "V1,V2\n" + CLEAN,
    "units": "X (mm),Y (mm)\n" + CLEAN,
    "title": "Leaf 12 of 2024\n\nx,y\n" + CLEAN + "\nend of data\n",
    "count line": "40\n" + rows(A, "{} {}\n"),
    "comment": "# x y\n" + rows(A, "{:.18e} {:.18e}\n"),
    "bom and crlf": "\ufeffx,y\r\n" + rows(A, "{},{}\r\n"),
    "bom, no header": "\ufeff" + CLEAN,
    "old mac": rows(A, "{},{}\r"),
    "double-spaced": rows(A, "{},{}\r\r\n"),
    "stray blank lines": "\n" + rows(A[:13]) + "\n" + rows(A[13:39]) + ",\n" + rows(A[39:]) + "\n",
    "tabs": rows(A, "{}\t{}\n"),
    "aligned": rows(A, "{:10.2f}{:10.2f} \n"),
    "comma and space": rows(A, "{}, {}\n"),
    "quoted": '"x","y"\n' + rows(A, '"{}","{}"\n'),
    "trailing separator": "x,y,\n" + rows(A, "{},{},\n"),
    "decimal commas": "sep=;\nx;y\n" + rows(A, "{};{}\n").replace(".", ","),
    "decimal commas and spaces": rows(A, "{} {}\n").replace(".", ","),
    "y first": "y,x\n" + rows(A[:, ::-1]),
    "third coordinate": "x,y,z\n" + rows(A, "{},{},0\n"),
    "named sides": "x,y,side\n" + rows(A[:20], "{},{},lower\n") + rows(A[20:], "{},{},upper\n"),
    "a note": "x,y,note\n" + rows(A[:9]) + rows(A[9:10], "{},{},tip\n") + rows(A[10:]),
    "row numbers": NUMBERED,
    "pandas": ",0,1\n" + NUMBERED,
    "r": "x,y\n" + NUMBERED,
    "point ids": "id,x,y\n" + NUMBERED,
}


@pytest.mark.parametrize("form", ONE_OUTLINE)
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_one_outline_however_it_was_saved(tmp_path, form, name):
    (item,) = findings(write(tmp_path / name, ONE_OUTLINE[form]))
    assert item.id == name
    assert (item.shape == A).all()


def tagged(pattern):
    return rows(A, pattern.replace("@", "7")) + rows(B, pattern.replace("@", "9"))


SEVERAL = {
    "blank line": (CLEAN + "\n" + rows(B), "01"),
    "empty cells": ("x,y\n" + CLEAN + ",\n,\n" + rows(B), "01"),
    "nan row": (CLEAN + "NaN,NaN\n" + rows(B), "01"),
    "repeated header": ("x,y\n" + CLEAN + "\nx,y\n" + rows(B), "01"),
    "double-spaced": ((CLEAN + "\n" + rows(B)).replace("\n", "\n\n"), "01"),
    "id first": ("id,x,y\n" + tagged("@,{},{}\n"), "79"),
    "id last": ("x;y;Shape ID\n" + tagged("{};{};@\n"), "79"),
    "id without header": (tagged("@,{},{}\n"), "79"),
    "id under any title": ("leaf,x,y\n" + tagged("@,{},{}\n"), "79"),
    "id and blank lines": ("id,x,y\n" + tagged("@,{},{}\n").replace("\n", "\n\n", 5), "79"),
    "id with a hash": ("id,x,y\n" + tagged("#@,{},{}\n"), ["#7", "#9"]),
    "id with spaces": (tagged("oak @,{},{}\n"), ["oak 7", "oak 9"]),
    "id and point id": (
        "point_id,shape,x,y\n"
        + "".join(f"{n % 40},{row}" for n, row in enumerate(tagged("@,{},{}\n").splitlines(True))),
        "79",
    ),
    "merged cells": ("id,x,y\n7" + rows(A, ",{},{}\n") + "9" + rows(B, ",{},{}\n"), "79"),
}


@pytest.mark.parametrize("form", SEVERAL)
def test_several_outlines_however_they_were_saved(tmp_path, form):
    text, keys = SEVERAL[form]
    first, second = findings(write(tmp_path / "a.csv", text))
    assert [first.id, second.id] == [f"a.csv#{key}" for key in keys]
    assert (first.shape == A).all() and (second.shape == B).all()


def test_sparse_polygons_side_by_side_stay_apart(tmp_path):
    square = np.array([(0, 0), (4, 0), (4, 4), (0, 4)])
    path = write(tmp_path / "a.txt", rows(square) + "\n" + rows(square + 4) + "\n" + rows(F))
    assert [len(item.shape) for item in findings(path)] == [4, 4, 10]


def test_outlines_that_start_side_by_side_stay_apart(tmp_path):
    path = write(tmp_path / "a.txt", CLEAN + "\n" + rows(np.roll(A, 1, axis=0) + 0.1))
    assert [len(item.shape) for item in findings(path)] == [40, 40]


def test_columns_that_an_outline_agrees_on_become_metadata(tmp_path):
    text = "species,id,x,y\n" + rows(A, "oak,1,{},{}\n") + rows(B, "elm,1,{},{}\n")
    batch = io.load(write(tmp_path / "a.csv", text))
    assert [record["species"] for record in batch.metadata] == ["oak", "elm"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("x,y\n0,0\n4,0\n4,oops\n0,4\n", "line 4"),
        ("0,oops\n4,0\n4,4\n0,4\n", "line 1"),
        ("x,y\n0,0\n4,0\n4,\n0,4\n", "line 4"),
        ("x,y\n0,0\n4,0\n4,5,4\n0,4\n", "line 4"),
        (CLEAN.replace(".", ","), "which of its 4 columns"),
        ("x;y\n980;10\n1,020;10\n1,020;50\n", "thousands"),
        ("file,width,height\na.png,3,4\nb.png,9,2\nc.png,5,8\n", "seems to hold ids"),
        ("id,x,y\n" + "".join(f"{n % 2},{n},{n * n}\n" for n in range(8)), "rows together"),
        ("x,y\n0,0\n#DIV/0!,0\n4,4\n0,4\n", "line 3"),
        ("x;y\n980,5;10\n1.020,5;10\n1.020,5;50\n", "thousands"),
        ("some notes\non the scans\n", "no rows of x and y"),
        (rows(F[:5]) + "\n" + rows(F[5:]), "new outline starts on line 7"),
        ("a,b,c\n1,5,2\n7,3,9\n2,8,4\n", "(a, b, c)"),
        ("0,0\n1,1\n", "fewer than three points"),
        ("0,0\n1,1\n2,2\n3,3\n", "zero area"),
    ],
)
def test_doubtful_text_gets_its_cause(tmp_path, text, reason):
    assert reason in reasons(write(tmp_path / "a.csv", text))["a.csv"]


def test_other_encodings_are_named(tmp_path):
    (tmp_path / "a.txt").write_text(CLEAN, encoding="utf-16")
    assert "UTF-8" in reasons(tmp_path)["a.txt"]


def test_detail_far_from_the_origin_survives(tmp_path):
    near = io.load(write(tmp_path / "near.csv", rows(A / 10))).contours
    far = io.load(write(tmp_path / "far.csv", rows(A / 10 + 3.7e7))).contours
    assert torch.allclose(far.points - 3.7e7, near.points, atol=1e-5)


def test_longitude_and_latitude_are_projected_with_north_up(tmp_path):
    degrees = F * (2e-5, -1e-5) + (10, 60)
    outline = only_shape(write(tmp_path / "a.csv", "lat,lon\n" + rows(degrees[:, ::-1])))
    assert (outline[:10] - outline[0]) / 1.11195 == pytest.approx(F, abs=0.01)
