"""Storage and search: an index is a folder of immutable segments and one SQLite catalogue."""

from gpushape.index.analysis.duplicates import Duplicate
from gpushape.index.analysis.outliers import Outlier
from gpushape.index.results import Match, Results, Summary
from gpushape.index.shape_index import ShapeIndex
from gpushape.index.team import Team, join

__all__ = [
    "Duplicate",
    "Match",
    "Outlier",
    "Results",
    "ShapeIndex",
    "Summary",
    "Team",
    "join",
]
