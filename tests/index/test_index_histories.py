"""Random histories of files and of an index, against a plain dictionary.

GPUSHAPE_HISTORIES sets how many histories are played; each is seeded by its number.
"""

import itertools
import os
import random
import shutil
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from index_support import assert_holds, exit_code, forked, outlines

from gpushape import ShapeIndex
from gpushape.index.writing import ingest, writer
from gpushape.io import ReadOptions
from gpushape.io.readers import arrays

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

STEPS = 60
SHAPES = outlines(1000).numpy()
NAMES = ["a.npy", "b.npy", "c.npy", "d.npy", "sub/a.npy"]


@dataclass
class Known:
    """What the manual says that an index remembers of a file."""

    folder: str
    place: str
    content: list[int]


class History:
    def __init__(self, root, seed):
        self.root, self.rng, self.fresh = root, random.Random(seed), itertools.count()
        self.index = ShapeIndex(root / "index", "cpu")
        self.disk = {}  # (folder, place) -> the numbers of its shapes
        self.known = {}  # name -> Known
        self.shapes = {}  # id -> (the name of its owner, its number, the sign of y)

    def path(self, folder, place=""):
        return self.root / folder / place

    def pick(self, things):
        return self.rng.choice(sorted(things, key=str)) if things else None

    def write(self, file, content):
        path = self.path(*file)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, SHAPES[content])
        os.utime(path, (1, 1))  # so an edit of equal length keeps size and time
        self.disk[file] = content

    def create_files(self):
        folder = self.pick({f for f, _ in self.disk} | {f"folder{next(self.fresh)}"})
        for place in self.rng.sample(NAMES, self.rng.randint(1, 5)):
            self.write((folder, place), [next(self.fresh) for _ in range(self.rng.randint(1, 5))])

    def edit_a_file(self):
        if file := self.pick(self.disk):
            kept = self.disk[file][: self.rng.randint(0, 5)]
            self.write(file, [*kept, next(self.fresh)][self.rng.random() < 0.2 and bool(kept) :])

    def touch_a_file(self):
        if file := self.pick(self.disk):
            self.path(*file).touch()

    def delete_a_file(self):
        if file := self.pick(self.disk):
            self.path(*file).unlink()
            del self.disk[file]

    def move_a_folder(self):
        if old := self.pick({folder for folder, _ in self.disk}):
            new = f"folder{next(self.fresh)}"
            shutil.copytree(self.path(old), self.path(new))
            shutil.rmtree(self.path(old))
            self.disk = {(new if f == old else f, p): held for (f, p), held in self.disk.items()}

    def delete_a_folder(self):
        if old := self.pick({folder for folder, _ in self.disk}):
            shutil.rmtree(self.path(old))
            self.disk = {file: held for file, held in self.disk.items() if file[0] != old}

    def index_a_folder(self):
        if not (folder := self.pick({folder for folder, _ in self.disk})):
            return
        sign = self.rng.choice([1, 1, 1, -1])
        self.index.add_files(self.path(folder), ReadOptions(y_axis="down" if sign > 0 else "up"))
        here = {place: held for (f, place), held in sorted(self.disk.items()) if f == folder}
        self.follow_moves(folder, here)
        for place, content in here.items():
            own = (n for n, k in self.known.items() if (k.folder, k.place) == (folder, place))
            longer = (f"{'/'.join(self.path(folder).parts[-n:])}/{place}" for n in range(1, 9))
            free = (name for name in (place, *longer) if name not in self.known)
            name = next(itertools.chain(own, free))
            self.known[name] = Known(folder, place, content)
            self.shapes = {id_: held for id_, held in self.shapes.items() if held[0] != name}
            for row, number in enumerate(content):
                self.shapes.setdefault(f"{name}#{row}", (name, number, sign))

    def follow_moves(self, folder, here):
        settled = {known.place for known in self.known.values() if known.folder == folder}
        away = [k for k in self.known.values() if (k.folder, k.place) not in self.disk]
        away = [k for k in away if k.folder != folder and k.place not in settled]
        twins = [known for known in away if here.get(known.place) == known.content]
        for old in {twin.folder for twin in twins}:
            arrived = [twin for twin in twins if twin.folder == old]
            most = 2 * len(arrived) > sum(known.folder == old for known in self.known.values())
            for known in [k for k in away if k.folder == old] if most else arrived:
                known.folder = folder

    def add_a_shape(self):
        number = next(self.fresh)
        self.index.add(SHAPES[number], number)
        self.shapes[number] = None, number, 1

    def replace_a_shape(self):
        if (id_ := self.pick(self.shapes)) is not None:
            self.shapes[id_] = None, (number := next(self.fresh)), 1
            self.index.replace(SHAPES[number], id_)

    def remove_some_shapes(self):
        ids = self.rng.sample(list(self.shapes), len(self.shapes) // 5)
        assert self.index.remove(ids) == len(ids)
        for owner in {self.shapes.pop(id_)[0] for id_ in ids} - {None}:
            if all(held[0] != owner for held in self.shapes.values()):
                del self.known[owner]

    def add_in_a_fork_after_reopening(self):
        number, (wait, go) = next(self.fresh), os.pipe()

        def work():
            with ShapeIndex(self.root / "index", "cpu") as own:
                len(own)
                os.read(wait, 1)
                own.add(SHAPES[number], number)

        worker = forked(work)
        self.reopen()
        self.add_a_shape()
        os.write(go, b"!")
        assert exit_code(worker) == 0
        self.shapes[number] = None, number, 1
        os.close(wait)
        os.close(go)

    def reopen(self):
        self.index.close()
        self.index = ShapeIndex(self.root / "index", "cpu")

    def compact(self):
        self.index.compact()


WEIGHTS = {
    History.index_a_folder: 9,
    History.create_files: 3,
    History.edit_a_file: 4,
    History.move_a_folder: 3,
    History.touch_a_file: 1,
    History.delete_a_file: 1,
    History.delete_a_folder: 1,
    History.add_a_shape: 1,
    History.replace_a_shape: 1,
    History.remove_some_shapes: 2,
    History.add_in_a_fork_after_reopening: 1,
    History.reopen: 1,
    History.compact: 1,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUSHAPE_HISTORIES", 6))))
def test_an_index_holds_what_its_history_says(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(arrays, "_PIECE_BYTES", 2 * SHAPES[0].nbytes)
    monkeypatch.setattr(writer, "SMALL_ROWS", 8)
    monkeypatch.setattr(ingest, "COMMIT_ROWS", [3, 1000][seed % 2])
    monkeypatch.setitem(ingest._BATCH_ROWS, "cpu", 4)
    history = History(tmp_path, seed)
    for step in history.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        print(step.__name__)
        step(history)
        expected = {id_: SHAPES[n] * (1, sign) for id_, (_, n, sign) in history.shapes.items()}
        assert_holds(history.index, expected)
    history.index.close()
