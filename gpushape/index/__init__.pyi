from .analysis.duplicates import Duplicate as Duplicate
from .analysis.outliers import Outlier as Outlier
from .results import Match as Match
from .results import Results as Results
from .results import Summary as Summary
from .shape_index import ShapeIndex as ShapeIndex
from .team import Team as Team
from .team import join as join
