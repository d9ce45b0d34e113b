"""Masks as a segmenter gives them, and warm processes in which peers work on them."""

import json
import os
from collections.abc import Callable, Iterator
from multiprocessing import get_context
from typing import Any

import cv2
import numpy as np
from harness import Setup, Timing, measure

import gpushape

cv2.setNumThreads(1)  # each core gets its own masks instead

_inherited: list[Callable[[int], Any]] = []


def subject(setup: Setup) -> str:
    return "LVIS objects" if setup.data else "generated shapes"


def polygons(setup: Setup, count: int, height: int, width: int) -> Iterator[list[np.ndarray]]:
    """Each object's rings [P,2], turned and placed at random, across 15% to 95% of the picture."""
    if setup.data:
        listed = json.loads((setup.data / "formats/coco/lvis_val_100.json").read_text())
        large = [a["segmentation"] for a in listed["annotations"] if a["area"] > 32 * 32]
        objects = [[np.array(ring, float).view(complex) for ring in rings] for rings in large]
    else:
        objects = [[ring @ [1, 1j]] for ring in gpushape.generate(1000).double().numpy()]
    rng = np.random.default_rng(0)
    for number in range(count):
        rings = objects[number % len(objects)]
        points, radius = np.concatenate(rings), rng.uniform(0.15, 0.95) * min(height, width) / 2
        scale = radius / abs(points - points.mean()).max() * np.exp(2j * np.pi * rng.random())
        centre = complex(*rng.uniform(radius, np.array([width, height]) - radius))
        yield [((z - points.mean()) * scale + centre).view(float).reshape(-1, 2) for z in rings]


def masks(setup: Setup, count: int, height: int, width: int) -> Iterator[np.ndarray]:
    """uint8 [H,W] of 0 and 255. No two are alike."""
    for rings in polygons(setup, count, height, width):
        corners = [(ring * 16).astype(np.int32) for ring in rings]
        yield cv2.fillPoly(np.zeros((height, width), np.uint8), corners, 255, shift=4)


def outer_contours(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """OpenCV's quickest setting, which leaves out holes."""
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def in_processes(work: Callable[[int], Any], count: int) -> Timing:
    """Times `work` of each number, on every core.

    The processes are running and hold their inputs before the clock starts, and they send nothing
    back, so the peer pays for its own work alone.
    """
    _inherited[:], cores = [work], os.cpu_count() or 1
    step = -(-count // (8 * cores))
    shares = [range(start, min(start + step, count)) for start in range(0, count, step)]
    with get_context("fork").Pool(cores, _keep_memory) as pool:
        return measure(lambda: pool.map(_work_through, shares, 1))


def _keep_memory() -> None:
    """After this, glibc reuses large blocks, as in gpushape's workers, and page faults cease."""
    np.empty(30 << 20, np.uint8)


def _work_through(numbers: range) -> None:
    for number in numbers:
        _inherited[0](number)
