"""Tables of points with several keys, stray rows, and the dialects of particular programs."""

import numpy as np
import pytest
from samples import blob, draw, findings, in_place, only_shape, reasons, rows, write
from skimage.measure import find_contours

from gpushape import io
from gpushape.io.parsing import tables

A, B, C = blob(), blob(30, seed=1, centre=(60, 45)), blob(25, seed=2, centre=(300, 45))


def tagged(*outlines):
    return "".join(rows(points, f"{tag},{{}},{{}}\n") for tag, points in outlines)


def assert_read(path, keys, outlines, **options):
    items = findings(path, **options)
    assert [item.id.partition("#")[2] for item in items] == keys.split()
    assert all(map(np.array_equal, [item.shape for item in items], outlines))


KEYED = {
    "two keys": ("frame,cell,x,y\n", ["1,1", "1,2", "2,1", "2,2"], "1/1 1/2 2/1 2/2"),
    "an id in each frame": ("t,id,x,y\n", ["1,1", "1,2", "2,2", "2,3"], "1/1 2/1 2/2 3/2"),
    "without a header": ("", ["a,1", "a,2", "b,2", "b,3"], "a/1 a/2 b/2 b/3"),
    "a key that comes back": ("species,x,y\n", ["oak", "elm", "oak", "ash"], "0 1 2 3"),
    "an id that comes back": ("id,x,y\n", ["1", "2", "1", "2"], "0 1 2 3"),
}


@pytest.mark.parametrize("form", KEYED)
@pytest.mark.parametrize("block", [1 << 20, 1300])
def test_keys_tell_outlines_apart(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(tables, "_BLOCK", block)
    header, tags, keys = KEYED[form]
    path = write(tmp_path / "a.csv", header + tagged(*zip(tags, (A, B, C, A), strict=True)))
    assert_read(path, keys, (A, B, C, A))


def test_a_slip_in_another_column_does_not_cut_an_outline(tmp_path):
    outlines = ("1, Oak", A[:1]), ("1, oak", A[1:]), ("2, elm", B), ("3, ash", C), ("4, fir", A)
    text = "id,species,x,y\n" + tagged(*outlines)
    assert_read(write(tmp_path / "a.csv", text), "1 2 3 4", (A, B, C, A))


def test_whole_numbers_before_a_comma_and_a_space(tmp_path):
    text = "frame,cell,x,y\n" + tagged(("1,1", A), ("1,2", B))
    assert_read(write(tmp_path / "a.csv", text.replace(",", ", ")), "1 2", (A, B))


def test_blank_lines_part_outlines_of_one_key(tmp_path):
    text = "species,x,y\n" + tagged(("oak", A)) + "\n" + tagged(("oak", B), ("elm", C))
    assert_read(write(tmp_path / "a.csv", text), "0 1 2", (A, B, C))


def test_the_halves_of_an_id_are_gathered(tmp_path):
    text = "id,x,y\n" + tagged(("a", A[:20]), ("b", B[:15]), ("a", A[20:]), ("b", B[15:]))
    assert_read(write(tmp_path / "a.csv", text), "a b", (A, B))


@pytest.mark.parametrize("columns", ["u,v,leaf", " U, V ,Leaf", "4,2,1"])
def test_columns_say_which_is_which_and_gather_scattered_rows(tmp_path, columns):
    lines = [
        f"{key},{points[n, 1]},{n * n},{points[n, 0]},{key}x\n"
        for n in range(30)
        for key, points in (("a", A), ("b", B))
    ]
    path = write(tmp_path / "a.csv", "leaf,v,w,u,tree\n" + "".join(lines))
    assert "--columns" in reasons(path)["a.csv"]
    assert_read(path, "a b", (A[:30], B), columns=columns)
    assert findings(path, columns=columns)[1].metadata == {"leaf": "b", "tree": "bx"}
    assert "leaf, v, w, u, tree, or 1 to 5" in reasons(path, columns="x,y")["a.csv"]


def test_columns_need_both_axes(tmp_path):
    assert "x,y,id" in reasons(write(tmp_path / "a.csv", rows(A)), columns="x")["a.csv"]


def test_a_column_can_give_the_ids(tmp_path):
    path = write(tmp_path / "a.csv", "id,tag,kind,x,y\n" + tagged(("1,p,k", A), ("2,q,k", B)))
    assert_read(path, "p q", (A, B), id_field="tag")
    assert "several records" in reasons(path, id_field="kind")["a.csv"]
    assert "no such column" in reasons(path, id_field="name")["a.csv"]


@pytest.mark.parametrize("save", [str, lambda text: text.replace(",", ";").replace(".", ",")])
def test_metadata_keeps_its_spelling(tmp_path, save):
    text = "id,length,code,age,x,y\n" + tagged(("1,5,007,NA", A), ("2,10.50,12,3", B))
    assert io.load(write(tmp_path / "a.csv", save(text))).metadata == [
        {"id": "1", "length": "5", "code": "007", "age": "NA"},
        {"id": "2", "length": "10.50", "code": "12", "age": "3"},
    ]


@pytest.mark.parametrize(("row", "stray"), [(0, "2024,12"), (17, "-9999,-9999"), (40, "2000,1600")])
def test_a_stray_row_is_named_and_the_advice_works(tmp_path, row, stray):
    def table(times):
        return write(tmp_path / "a.csv", rows(A[:row]) + f"{stray}\n" * times + rows(A[row:]))

    assert f"line {row + 1} " in reasons(table(1))["a.csv"]
    assert len(only_shape(table(2))) == 42


def test_a_row_that_counts_the_points_is_none(tmp_path):
    assert (only_shape(write(tmp_path / "a.txt", "40 2\n" + rows(A, "{} {}\n"))) == A).all()


CHORD = np.linspace(0, 1, 21) ** 2
UPPER, LOWER = (np.c_[CHORD, k * np.sqrt(CHORD) * (1 - CHORD)].round(5) for k in (0.3, -0.1))
SELIG = np.concatenate([UPPER[::-1], LOWER])


@pytest.mark.parametrize(
    "title", ["NACA 2412", "E 387", "NACA 63 412", "4412 MOD", "Eppler 61 (5.6%)"]
)
@pytest.mark.parametrize("surfaces", ["selig", "lednicer"])
def test_airfoils(tmp_path, title, surfaces):
    upper, lower, both = (rows(points, " {:.5f}  {:.5f}\n") for points in (UPPER, LOWER, SELIG))
    body = both if surfaces == "selig" else f"  21.  21.\n\n{upper}\n{lower}"
    assert (only_shape(write(tmp_path / "a.dat", f"{title}\n{body}")) == SELIG).all()


def test_a_graph_is_no_outline(tmp_path):
    wave = np.c_[np.arange(90), np.sin(np.arange(90) / 5)]
    assert "graph" in reasons(write(tmp_path / "a.csv", rows(wave)))["a.csv"]


@pytest.mark.parametrize("axes", ["axis-0,axis-1", "axis-0,axis-1,axis-2"])
def test_napari_lists_rows_before_columns(tmp_path, axes):
    box, plane = np.array([(0, 0), (40, 0), (40, 20), (0, 20)]), "3," * (axes.count(",") - 1)
    text = f"index,shape-type,vertex-index,{axes}\n" + "".join(
        f"{index},{kind},{n},{plane}{y},{x}\n"
        for index, (kind, points) in enumerate([("polygon", A), ("ellipse", box), ("path", B)])
        for n, (x, y) in enumerate(points)
    )
    path = write(tmp_path / "a.csv", text)
    assert (findings(path)[0].shape == A).all()
    assert io.load(path).contours.area[1] == pytest.approx(np.pi * 200, rel=0.001)
    assert reasons(path) == {"a.csv#2": "it is a path, which has no area"}


def edge_pixels(mask):
    """In order, as OpenCV's findContours gives them."""
    (contour,) = find_contours(mask, 0.9, "high")
    points = contour.round().astype(int)[:, ::-1]
    return points[np.diff(points, axis=0, prepend=points[-1:]).any(1)]


@pytest.mark.parametrize("name", ["a_cp_outlines.txt", "renamed.txt"])
def test_cellpose_outlines_give_back_their_masks(tmp_path, name):
    cells = [draw(points, (400, 90)) for points in (A, B, C)]
    text = "".join(",".join(map(str, edge_pixels(cell).ravel())) + "\n" for cell in cells)
    items = findings(write(tmp_path / name, text))
    assert np.array_equal([in_place(item, (90, 400)) for item in items], cells)


def test_a_contour_through_pixels_keeps_a_stalk_of_one_pixel(tmp_path):
    leaf = draw(A, (120, 90))
    leaf[40, 50:110] = True
    assert only_shape(write(tmp_path / "a.csv", rows(edge_pixels(leaf))))[:, 0].max() == 109
