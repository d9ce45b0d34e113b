"""Vectors in Numba kernels, against NumPy."""

import os
import subprocess
import sys

import numba
import numpy as np

from gpushape.compute.lanes import (
    add_dots,
    aligned,
    cast,
    count_of,
    load,
    reciprocal,
    sqrt,
    store,
    where,
)

LANES = 32


@numba.njit
def mixed(a, b, out):
    x, y = load(a, 0, LANES), load(b, 3, LANES)
    store(out, 0, add_dots(x, x, y))
    store(out, LANES, where((x < y) | (x == 7), max(x >> 3, 5), 1 - y * 3))
    store(out, 2 * LANES, cast(sqrt(cast(x & 0xFFFF, np.float32)) / 2, np.int32))
    store(out, 3 * LANES, reciprocal(cast(x | 1, np.float32)) * cast(x | 1, np.float32) * 10**6)
    return count_of(x > y)


def test_lanes_compute_as_numpy_does():
    x, b = np.split(np.random.default_rng(0).integers(-(2**31), 2**31, 67, np.int32), [LANES])
    y, out = b[3:], np.zeros((4, LANES), np.int32)
    assert mixed(x, b, out) == (x > y).sum()
    products = x.view(np.uint8).astype(np.int32) * y.view(np.int8)
    assert (out[0] == x + products.reshape(-1, 4).sum(1, dtype=np.int32)).all()
    assert (out[1] == np.where((x < y) | (x == 7), np.maximum(x >> 3, 5), 1 - y * 3)).all()
    assert (out[2] == (np.sqrt(x & 0xFFFF) / 2).astype(int)).all()
    assert np.allclose(out[3], 10**6, rtol=2**-14)


def test_they_do_so_on_a_plain_processor():
    script = f"import runpy; runpy.run_path({__file__!r})['test_lanes_compute_as_numpy_does']()"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert subprocess.run([sys.executable, "-c", script], env=plain).returncode == 0


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [aligned(count, np.int16) for count in range(1, 9)]
    assert [(len(a), a.ctypes.data % 64) for a in arrays] == [(n, 0) for n in range(1, 9)]
