import zipfile

import numpy as np
import pytest
from samples import blob, findings, letter, only_shape, reasons

from gpushape import io
from gpushape.io.parsing import numpy_files

MASKS = np.stack([letter(), letter()[::-1], ~letter()])


@pytest.mark.parametrize(
    "stack",
    [
        MASKS,
        MASKS.astype(np.uint8) * 255,
        MASKS.astype(">i8") * 256,
        np.where(MASKS, 0.9, 0.1),
        MASKS * 2 - 1,
        MASKS[:, None],
        MASKS[..., None],
        np.asfortranarray(MASKS),
    ],
)
def test_every_layout_of_a_stack_gives_its_masks(tmp_path, stack):
    np.save(tmp_path / "a.npy", stack)
    items = findings(tmp_path)
    assert [item.id for item in items] == ["a.npy#0", "a.npy#1", "a.npy#2"]
    assert (np.stack([item.shape for item in items]) == MASKS).all()


def test_outlines_alone_stacked_and_as_opencv_gives_them(tmp_path):
    outline = blob().round()
    np.save(tmp_path / "plain.npy", outline)
    np.save(tmp_path / "opencv.npy", outline.astype(np.int32)[:, None])
    np.save(tmp_path / "stack.npy", outline[None])
    items = findings(tmp_path)
    assert [item.id for item in items] == ["opencv.npy", "plain.npy", "stack.npy#0"]
    assert all((item.shape == outline).all() for item in items)
    assert (only_shape(tmp_path / "plain.npy", y_axis="up") == outline * (1, -1)).all()


def test_an_npz_holds_mixed_shapes_and_columns_of_metadata(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", masks=MASKS, label=list("xyz"), w=[1, np.nan, 2])
    np.savez(tmp_path / "b.npz", leaf=blob(), cells=MASKS[:2])
    batch = io.load(tmp_path)
    assert batch.ids[2:] == ["a.npz#2", "b.npz#leaf", "b.npz#cells/0", "b.npz#cells/1"]
    assert batch.metadata[:2] == [{"label": "x", "w": 1}, {"label": "y", "w": None}]
    assert io.load(tmp_path / "a.npz", io.ReadOptions(id_field="label")).ids[0] == "a.npz#x"
    assert "no value" in reasons(tmp_path / "a.npz", id_field="w")["a.npz"]


def test_a_large_stack_is_cut_into_entries_without_changing_ids(tmp_path):
    stack = np.zeros((2500, 32, 32), bool)
    stack[:, 4:20, 4:9] = True
    np.save(tmp_path / "a#b.npy", stack)
    assert len(io.pieces(*io.discover(tmp_path))) == 3
    assert io.load(tmp_path).ids == [f"a#b.npy#{row}" for row in range(2500)]


def test_a_bad_row_costs_only_itself(tmp_path):
    stack = MASKS.astype(float)
    stack[0, 0, 0], stack[1] = np.nan, 0
    np.save(tmp_path / "a.npy", stack)
    assert io.load(tmp_path).ids == ["a.npy#2"]
    assert "NaN" in reasons(tmp_path)["a.npy#0"]
    assert "empty" in reasons(tmp_path)["a.npy#1"]


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([letter(), blob()], object), "Python objects"),
        (np.zeros(5), "shape is [5]"),
        (np.zeros((40, 40, 3), np.uint8), "shape is [40, 40, 3]"),
        (np.zeros((4, 4), complex), "not plain numbers"),
    ],
)
def test_other_arrays_are_refused(tmp_path, array, reason):
    np.save(tmp_path / "a.npy", array)
    assert reason in reasons(tmp_path)["a.npy"]


@pytest.mark.parametrize("name", ["a.npz", "a.zip"])
def test_arrays_that_are_too_large_to_hold_read_the_same(tmp_path, monkeypatch, name):
    masks = MASKS[:2]
    if name == "a.npz":
        arrays = {
            "m": np.asfortranarray(masks),
            "o": blob().astype(">f4"),
            "tag": np.array(["é", "b"]),
        }
        np.savez_compressed(tmp_path / name, **arrays)
    else:
        with zipfile.ZipFile(tmp_path / name, "w") as archive, archive.open("a.npy", "w") as file:
            np.save(file, masks)
    held = io.load(tmp_path / name)
    monkeypatch.setattr(numpy_files, "_HELD_BYTES", 0)
    mapped = io.load(tmp_path / name)
    assert (mapped.ids, mapped.metadata, mapped.skipped) == (held.ids, held.metadata, [])
    assert mapped.contours.points.equal(held.contours.points)
    np.savez(tmp_path / "b.npz", np.array([{}, {}, {}], object))
    assert "Python objects" in reasons(tmp_path / "b.npz")["b.npz"]
