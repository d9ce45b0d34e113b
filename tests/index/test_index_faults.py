"""Real processes that are killed, run out of disk, or work side by side."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from index_support import assert_holds, die_at_step, exit_code, forked, outlines, picture_folder

from gpushape.errors import StorageError
from gpushape.index import ShapeIndex
from gpushape.index.storage import connections, store
from gpushape.index.writing import ingest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

SHAPES = outlines(12)
OLD = {n: SHAPES[n] for n in range(1, 6)}
CHANGES = {
    "replace": (
        lambda index: index.replace(SHAPES[6:], range(4, 10)),
        OLD | {n: SHAPES[n + 2] for n in range(4, 10)},
    ),
    "remove": (lambda index: index.remove([4, 5]), {n: SHAPES[n] for n in range(1, 4)}),
    "compact": (lambda index: index.compact(), OLD),
}


@pytest.fixture
def stored(tmp_path):
    with ShapeIndex(tmp_path / "index", "cpu") as index:
        index.add(SHAPES[:5])
        index.add(SHAPES[5:6])
        index.remove(0)
    return tmp_path / "index"


def assert_old_or_new_and_recovers(path, change, new):
    with ShapeIndex(path, "cpu") as index:
        done = set(index.ids()) == set(new)
        assert_holds(index, new if done else OLD)
        if not done:
            change(index)
        index.compact()
        assert_holds(index, new)
        assert len([*path.glob("*.safetensors"), *path.glob("*.partial")]) == 1
    return done


@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_at_each_step_leaves_the_old_or_the_new_state(stored, tmp_path, name):
    change, new = CHANGES[name]

    def run(path, step):
        with ShapeIndex(path, "cpu") as index:
            die_at_step(step)
            change(index)

    states = []
    for step in itertools.count():
        path = shutil.copytree(stored, tmp_path / str(step))
        code = exit_code(forked(run, path, step))
        states.append(assert_old_or_new_and_recovers(path, change, new))
        if code != -signal.SIGKILL:
            break
    assert (code, states[-1]) == (0, True)
    assert len(states) > 8
    assert states == sorted(states)


def test_a_kill_at_each_step_of_creation_leaves_a_usable_folder(tmp_path):
    def run(path, step):
        die_at_step(step)
        ShapeIndex(path, "cpu").close()

    for step in itertools.count():
        code = exit_code(forked(run, tmp_path / str(step), step))
        with ShapeIndex(tmp_path / str(step), "cpu") as index:
            assert index.verify() == 0
        if code != -signal.SIGKILL:
            break
    assert code == 0
    assert step > 8


def test_a_full_disk_is_an_error_that_loses_nothing(stored, tmp_path):
    change, new = CHANGES["replace"]

    def run(path, limit):
        with ShapeIndex(path, "cpu") as index:
            assert len(index) == 5
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            try:
                change(index)
            except StorageError:
                assert_holds(index, OLD)
                sys.exit(3)

    codes = []
    for limit in (0, 3000, 9000, 14_000, 1 << 30):  # from no segment, through no log, to enough
        path = shutil.copytree(stored, tmp_path / str(limit))
        codes.append(exit_code(forked(run, path, limit)))
        assert assert_old_or_new_and_recovers(path, change, new) == (codes[-1] == 0)
    assert codes == [3, 3, 3, 3, 0]


def test_a_killed_build_resumes(tmp_path, monkeypatch):
    folder = picture_folder(tmp_path / "pictures", 24)
    monkeypatch.setattr(ingest, "COMMIT_ROWS", 4)
    monkeypatch.setitem(ingest._BATCH_ROWS, "cpu", 4)

    def run():
        batches = itertools.count()

        def progress(count, skipped):
            if next(batches) == 3:
                os.kill(os.getpid(), signal.SIGKILL)

        ShapeIndex(tmp_path / "index", "cpu").add_files(folder, workers=1, progress=progress)

    assert exit_code(forked(run)) == -signal.SIGKILL
    with ShapeIndex(tmp_path / "index", "cpu") as index:
        summary = index.add(folder)
        assert 8 <= summary.unchanged == 24 - summary.added <= 12
        assert index.search(folder, 1, "fast").ids == [[f"{n:04}.png"] for n in range(24)]


def test_writers_take_turns(tmp_path):
    def run(rows):
        with ShapeIndex(tmp_path / "index", "cpu") as index:
            for row in rows:
                index.add(SHAPES[row, None], [row])

    writers = [forked(run, range(first, 12, 3)) for first in range(3)]
    assert list(map(exit_code, writers)) == [0, 0, 0]
    with ShapeIndex(tmp_path / "index", "cpu") as index:
        assert_holds(index, dict(enumerate(SHAPES)))


def test_a_second_writer_is_told_and_a_dead_one_holds_no_lock(stored, monkeypatch):
    monkeypatch.setattr(connections, "WAIT_SECONDS", 0.05)
    holding = multiprocessing.get_context("fork").Event()

    def hold():
        with store.Folder(stored).lock():
            holding.set()
            signal.pause()

    holder = forked(hold)
    with ShapeIndex(stored, "cpu") as index:
        try:
            assert holding.wait(60)
            with pytest.raises(StorageError, match="another writer"):
                index.remove(1)
            assert index.search(ids=1, k=1, method="fast").ids == [[1]]
        finally:
            holder.kill()
            holder.join()
        assert index.remove(1) == 1


@pytest.mark.parametrize("moment", ["before mapping", "after mapping"])
def test_a_reader_during_compaction_sees_one_whole_state(stored, monkeypatch, moment):
    go = multiprocessing.get_context("fork").Event()

    def compact():
        assert go.wait(60)
        with ShapeIndex(stored, "cpu") as index:
            index.remove([1, 2])
            index.compact()

    compactor = forked(compact)
    module, name = (
        ("storage.snapshot", "Gallery")
        if moment == "before mapping"
        else ("searching.search", "_refine")
    )
    original = getattr(sys.modules[f"gpushape.index.{module}"], name)

    def interrupted(*arguments):
        go.set()
        assert exit_code(compactor) == 0
        return original(*arguments)

    monkeypatch.setattr(f"gpushape.index.{module}.{name}", interrupted)
    with ShapeIndex(stored, "cpu") as index:
        [found] = index.search(SHAPES[3:4], method="apbap").ids
        assert found[0] == 3
        assert sorted(found) == ([3, 4, 5] if moment == "before mapping" else [1, 2, 3, 4, 5])
        assert index.ids() == [3, 4, 5]


@pytest.mark.parametrize("inherited", [False, True])
def test_a_worker_forked_while_the_index_was_open_undoes_nothing(stored, inherited):
    opened, added = (multiprocessing.get_context("fork").Event() for _ in range(2))
    index = ShapeIndex(stored, "cpu")
    assert len(index) == 5

    def work():
        own = index if inherited else ShapeIndex(stored, "cpu")
        assert len(own) == 5
        opened.set()
        assert added.wait(60)
        own.add(SHAPES[7], 7)
        own.close()

    worker = forked(work)
    assert opened.wait(60)
    index.close()
    with ShapeIndex(stored, "cpu") as again:
        again.add(SHAPES[6], 6)
        added.set()
        assert exit_code(worker) == 0
        again.add(SHAPES[8], 8)
    with ShapeIndex(stored, "cpu") as last:
        assert_holds(last, {n: SHAPES[n] for n in range(1, 9)})


def test_forks_amid_other_threads_work_lose_nothing(stored):
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            index.replace(SHAPES[1], 1)
            index.search(ids=1, method="fast")

    with ShapeIndex(stored, "cpu") as index:
        (thread := threading.Thread(target=busy)).start()
        try:
            workers = [forked(index.add, SHAPES[n], n) for n in range(6, 12)]
        finally:
            stop.set()
            thread.join()
        assert list(map(exit_code, workers)) == [0] * 6
        assert_holds(index, {n: SHAPES[n] for n in range(1, 12)})


def test_an_interrupted_stack_resumes_at_its_next_piece(tmp_path, monkeypatch):
    stack = np.zeros((2500, 32, 32), bool)
    stack[1:, 4:20, 4:9] = True
    np.save(tmp_path / "a.npy", stack)
    monkeypatch.setattr(ingest, "COMMIT_ROWS", 1)
    handled = []

    def progress(count, skipped):
        handled.append(count)
        if sum(handled) == 2047:
            raise KeyboardInterrupt

    with ShapeIndex(tmp_path / "index", "cpu") as index:
        with pytest.raises(KeyboardInterrupt):
            index.add_files(tmp_path / "a.npy", workers=0, progress=progress)
        assert len(index) == 1023
        summary = index.add(tmp_path / "a.npy")
        assert (summary.added, summary.unchanged, len(summary.skipped)) == (1476, 1023, 1)
