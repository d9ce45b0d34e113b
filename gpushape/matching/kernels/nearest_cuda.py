"""Nearest codes in Triton: products never leave the chip unless they beat the k-th best so far."""

from inspect import unwrap

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.matching import nearest
from gpushape.matching.nearest import NO_MATCH, smallest

KEY_BITS = tl.constexpr(nearest.KEY_BITS)
GROWTH = 16  # each pass scans this many times what was seen, and so keeps about as many times k
QUERIES, CODES, BLOCKS = 128, 64, 8  # a program takes these queries through blocks of codes

_by_definition = unwrap(nearest.merge_nearest)


def merge_nearest(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    codes, keys = codes.contiguous(), keys.contiguous()
    count, depth = queries.shape
    seen = min(len(codes), max(4096, 4 * k))
    best = _by_definition(queries, codes[:seen], keys[:seen], best, k)
    room = 2 * GROWTH * k + 256
    while seen < len(codes):
        part = slice(seen, seen := min(len(codes), seen * (GROWTH + 1)))
        rows = part.stop - part.start
        matches = torch.cat([best, best.new_full((count, room), NO_MATCH)], 1)
        found = torch.zeros(count, dtype=torch.int32, device=codes.device)
        grid = triton.cdiv(count, QUERIES) * triton.cdiv(rows, CODES * BLOCKS)
        _keep_closer[(grid,)](
            queries, codes[part], keys[part], matches, found, count, rows, k, room,
            D=depth, B_D=triton.next_power_of_2(depth), B_M=QUERIES, B_N=CODES, BLOCKS=BLOCKS,
        )  # fmt: skip
        if (most := int(found.max())) <= room:
            best = smallest(matches[:, : k + most], k)
        else:  # these codes are far closer than the earlier ones
            best = _by_definition(queries, codes[part], keys[part], best, k)
    return best


@triton.jit(do_not_specialize=["count", "rows", "k", "room"])
def _keep_closer(
    queries: tl.tensor, codes: tl.tensor, keys: tl.tensor, matches: tl.tensor, found: tl.tensor,
    count: tl.int32, rows: tl.int32, k: tl.int32, room: tl.int32, D: tl.constexpr,
    B_D: tl.constexpr, B_M: tl.constexpr, B_N: tl.constexpr, BLOCKS: tl.constexpr,
) -> None:  # fmt: skip
    """Append to matches[query, k:] those at least as close as matches[query, k - 1]."""
    query = tl.program_id(0) % tl.cdiv(count, B_M) * B_M + tl.arange(0, B_M)
    first = tl.program_id(0) // tl.cdiv(count, B_M) * B_N * BLOCKS
    d, column, asked = tl.arange(0, B_D), tl.arange(0, B_N), query < count
    kept = matches + query.to(tl.int64) * (k + room) + k
    a = tl.load(queries + query[:, None] * D + d[None, :], asked[:, None] & (d[None, :] < D), 0)
    a_norm = tl.sum(a.to(tl.int32) * a.to(tl.int32), 1)
    bound = (tl.load(kept - 1, asked, -1) >> KEY_BITS).to(tl.int32) - a_norm
    far = 1 << 30

    for start in range(first, tl.minimum(first + B_N * BLOCKS, rows), B_N):
        row = start + column
        real = (row[:, None] < rows) & (d[None, :] < D)
        b = tl.load(codes + row[:, None].to(tl.int64) * D + d[None, :], real, 0)
        b_norm = tl.where(row < rows, tl.sum(b.to(tl.int32) * b.to(tl.int32), 1), 7 << 20)
        # The column rides in the low bits, so one minimum finds both a distance and its place.
        cells = (b_norm * B_N + column)[None, :] - tl.dot(a, b.T, out_dtype=tl.int32) * (2 * B_N)
        limit = (bound + 1) * B_N
        least = tl.min(cells, 1)
        while tl.min(least - limit) < 0:
            hit = least < limit
            place = least & (B_N - 1)
            slot = tl.atomic_add(found + query, 1, hit, sem="relaxed")
            distance = ((least - place) // B_N + a_norm).to(tl.int64)
            match = distance << KEY_BITS | tl.load(keys + start + place, hit, 0)
            tl.store(kept + slot, match, hit & (slot < room))
            least = tl.min(tl.where(cells > least[:, None], cells, far), 1)
