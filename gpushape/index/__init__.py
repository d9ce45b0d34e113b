"""Storage and search: an index is a folder of immutable segments and one SQLite catalogue."""

from gpushape.index.analysis.duplicates import Duplicate as Duplicate
from gpushape.index.analysis.outliers import Outlier as Outlier
from gpushape.index.results import Match as Match
from gpushape.index.results import Results as Results
from gpushape.index.results import Summary as Summary
from gpushape.index.shape_index import ShapeIndex as ShapeIndex
from gpushape.index.team import Team as Team
from gpushape.index.team import join as join
