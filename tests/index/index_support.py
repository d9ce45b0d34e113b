"""Small collections, and real child processes, for the index's tests."""

import itertools
import multiprocessing
import os
import signal
import sys

import numpy as np
import torch
from PIL import Image

from gpushape.geometry import rasterize, resample


def outlines(count, seed=0):
    """Distinct smooth blobs, which keep their form when drawn 100 pixels wide."""
    rng, orders = np.random.default_rng(seed), np.arange(2, 9)
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    weights = rng.normal(size=(count, len(orders), 2)) @ [1, 1j] * 0.4 / orders
    radius = np.exp((weights @ np.exp(1j * orders[:, None] * angle)).real)
    points = 40 * radius / radius.max(1, keepdims=True) * np.exp(1j * angle) + 50 + 50j
    return torch.view_as_real(torch.from_numpy(points))


def masks(count, seed=0):
    return rasterize(outlines(count, seed), (100, 100))


def save(mask, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(mask, np.uint8) * 255).save(path)


def picture_folder(path, count, seed=0):
    for number, mask in enumerate(masks(count, seed)):
        save(mask, path / f"{number:04}.png")
    return path


def assert_holds(index, expected):
    """The index is whole, and pairs exactly these ids with these outlines."""
    assert index.verify() == len(index) == len(expected)
    assert set(index.ids()) == set(expected)
    wanted = resample(list(expected.values())).points
    torch.testing.assert_close(index.outlines(list(expected)), wanted, atol=0.05, rtol=0)


def forked(function, *arguments):
    """Starts a process without the seconds that importing torch again would take."""

    def run():
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    process.kill()
    return process.exitcode


def die_at_step(step):
    """Kills this process before its nth call that can change a file."""
    steps = itertools.count()

    def watch(frame, event, called):
        if event != "c_call":
            return
        writes = called.__name__ in ("write", "fsync", "unlink", "mkdir", "connect", "close")
        is_sql = called.__name__ == "execute" and not frame.f_locals["sql"].startswith("SELECT")
        if (writes or is_sql or called is os.replace) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)
