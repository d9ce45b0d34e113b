"""Groups from a neighbour graph: average linkage over sparse links, and where to cut its tree."""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import sparse

from gpushape.matching.kinship import kinds

# These were chosen on the public sets, whole and in parts of 18 shapes and more.
SIZE_PRICE = 0.06  # the share of its links that a group must gain to grow by a factor of e
CHANCE_PRICE = 0.12  # modularity has 1, which splits the groups of a collection that has few
LEAK_PRICE = 3  # or a collection without kinds would fall into thousands of chance clumps
_KIN, _FADES = 17, 4  # the largest kind that is looked for; a link falls by e⁴ across a kind
_SURVEYED = 1 << 13


def links_of(neighbours: np.ndarray, copies: np.ndarray) -> sparse.csr_array:
    """Symmetric weights [N,N], from lists [N,K] and how many `copies` each node stands for [N].

    Weights follow ranks which, unlike distances, mean the same in dense and in sparse regions.
    A node links as many of its copies as its neighbour has. The rest link to one another.
    """
    count, depth = neighbours.shape
    lists = np.column_stack([np.arange(count), neighbours[:, : min(_KIN - 1, count // 2)]])
    kind = int(kinds(torch.from_numpy(lists)[None], count // _SURVEYED + 1).size)
    shares = np.exp(-_FADES / kind * np.arange(depth))
    weights = shares / shares.sum() * np.minimum(copies[:, None], copies[neighbours])
    starts = np.arange(count + 1) * depth
    outgoing = sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), (count, count))
    outgoing += sparse.diags_array((copies - weights.sum(1)).clip(min=0))
    return (outgoing + outgoing.T).tocsr()


@dataclass
class _Round:
    """Pairs of groups that were joined at once. A group is named by its first leaf."""

    first: np.ndarray
    second: np.ndarray
    stage: int
    strength: np.ndarray  # the mean link between the two
    pays: np.ndarray  # whether the joined group is worth more than its best parts


@dataclass
class Tree:
    leaves: int
    rounds: list[_Round] = field(default_factory=list)

    def grow(self, links: sparse.csr_array, sizes: np.ndarray, names: np.ndarray) -> None:
        """Joins the groups with these `names` until no link is left.

        Groups that are each other's strongest link can be joined all at once, and the tree is still
        that of joining the strongest pair each time. A later call's joins all count as weaker.
        """
        stage = self.rounds[-1].stage + 1 if self.rounds else 0
        volume, inner, whole = links.sum(1), links.diagonal(), links.sum()
        links = _without_loops(links.copy())
        best, ceiling = _worth(inner, volume, whole), np.full(len(names), np.inf)
        while links.nnz:
            a, b, link = _mutual_best(links, sizes)
            inner[a] += inner[b] + 2 * link
            volume[a] += volume[b]
            # Rounding must not make a join stronger than those beneath it.
            ceiling[a] = np.min([link / (sizes[a] * sizes[b]), ceiling[a], ceiling[b]], 0)
            joined, apart = _worth(inner[a], volume[a], whole), best[a] + best[b]
            best[a] = np.maximum(joined, apart)
            pays = (joined > apart) & (stage == 0)
            self.rounds.append(_Round(names[a], names[b], stage, ceiling[a], pays))

            stays = np.ones(len(names), bool)
            stays[b] = False
            place = stays.cumsum() - 1
            place[b] = place[a]
            links, sizes = _contracted(links, place), np.bincount(place, sizes)
            names, inner, volume, best, ceiling = (
                column[stays] for column in (names, inner, volume, best, ceiling)
            )

    def groups(self, count: int | None = None) -> np.ndarray:
        """Each leaf's group [N]: of `count`, or as near as the joins allow; or the most worthy."""
        kept = [joins.pays for joins in self.rounds]
        if count is not None and self.rounds:
            stages = [np.full(len(joins.first), joins.stage) for joins in self.rounds]
            strengths = np.concatenate([joins.strength for joins in self.rounds])
            turn = np.lexsort((-strengths, np.concatenate(stages))).argsort()
            kept = np.split(turn < self.leaves - count, np.cumsum(list(map(len, stages)))[:-1])
        group, is_whole = np.arange(self.leaves), np.zeros(self.leaves, bool)
        for joins, keep in zip(reversed(self.rounds), reversed(kept), strict=True):
            keep = keep | is_whole[joins.first]
            a, b = joins.first[keep], joins.second[keep]
            group[b], is_whole[a], is_whole[b] = group[a], True, True
        return group


def _worth(inner: np.ndarray, volume: np.ndarray, whole: float) -> np.ndarray:
    """The links inside a group, less prices on its size, its share of all, and most links leaving.

    The first is the same in a collection of any size, so a large one keeps its small groups.
    """
    prices = SIZE_PRICE * np.log(volume) + CHANCE_PRICE * volume / whole
    return inner - volume * prices - LEAK_PRICE * (volume / 2 - inner).clip(min=0)


def _mutual_best(links: sparse.csr_array, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pairs a < b that have their strongest mean link with each other, and their whole link."""
    rows, pull = np.flatnonzero(np.diff(links.indptr)), links.data / sizes[links.indices]
    chosen = _peaks(pull, links.indptr)
    partner = np.full(len(sizes), -1)
    partner[rows] = links.indices[chosen]
    mutual = (partner[partner[rows]] == rows) & (rows < partner[rows])
    if not mutual.any():  # ties have led round in circles
        mutual[(pull[chosen] / sizes[rows]).argmax()] = True
    pairs = np.sort([rows[mutual], partner[rows[mutual]]], 0)
    return *pairs, links.data[chosen[mutual]]


def _contracted(links: sparse.csr_array, place: np.ndarray) -> sparse.csr_array:
    """The links between groups, where node i goes to group `place[i]`."""
    count = int(place.max()) + 1
    gather = sparse.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
    renamed = links.data, place.astype(links.indices.dtype)[links.indices], links.indptr
    return _without_loops(gather @ sparse.csr_array(renamed, (len(place), count)))


def _without_loops(links: sparse.csr_array) -> sparse.csr_array:
    rows = np.arange(links.shape[0], dtype=links.indices.dtype).repeat(np.diff(links.indptr))
    links.data[rows == links.indices] = 0
    links.eliminate_zeros()
    return links


def most_linked(links: sparse.csr_array, group: np.ndarray) -> np.ndarray:
    """For each node, the group that holds most of its links. This mends early, hasty joins."""
    member = sparse.csr_array((np.ones(len(group)), group, np.arange(len(group) + 1)))
    totals = links @ member
    return totals.indices[_peaks(totals.data, totals.indptr)].astype(np.int64)


def _peaks(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The place of the greatest value in each row of a sparse matrix that is not empty."""
    counts = np.diff(bounds)
    starts = bounds[:-1][counts > 0]
    peaks = np.flatnonzero(values == np.maximum.reduceat(values, starts).repeat(counts[counts > 0]))
    return peaks[np.searchsorted(peaks, starts)]
