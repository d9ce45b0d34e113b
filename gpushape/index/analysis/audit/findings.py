"""What an audit hands back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, overload

from gpushape.index.results import with_fields
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id
from gpushape.tables import RowList, Table


class _Row(NamedTuple):
    finding: str  # leak, repeated, label, broken or outlier
    id: Id
    other: Id | None  # the shape to compare it with; for a leak, one of the other index
    score: float  # from 0 to 1: how much it deserves a look


class Finding(_Row):
    """Unpacks as (finding, id, other, score)."""

    reason: str
    suggested: Any  # for `label`, the class that its neighbours have

    @classmethod
    def of(
        cls, kind: str, id: Id, other: Id | None, score: float, reason: str, suggested: Any = None
    ) -> Self:
        row = cls(kind, id, other, round(score, 6))  # later digits vary with the device
        row.reason, row.suggested = reason, suggested
        return row

    def lowered(self, factor: float, excuse: str) -> Self:
        return self.of(*self[:3], self.score * factor, f"{self.reason}, {excuse}", self.suggested)

    def _asdict(self) -> dict[str, Any]:  # type: ignore[misc]
        return super()._asdict() | vars(self)


@dataclass(eq=False, repr=False)
class Findings(RowList[Finding]):
    """Highest score first."""

    audited: int = 0  # how many shapes
    checked: list[str] = field(default_factory=list)  # the findings that were looked for
    labels: str | None = None  # where the classes came from
    classes: list[Any] = field(default_factory=list)
    quiet: list[Any] = field(default_factory=list)  # those that shape cannot tell from others

    def add(self, kind: str, rows: Iterable[Finding]) -> None:
        self.checked.append(kind)
        self.rows.extend(rows)

    def look_up(self, ours: Catalogue, theirs: Catalogue) -> None:
        """Fetches the shapes' fields. Both indexes may have an id, so a leak's are kept apart."""
        leaks = [row for row in self.rows if row.finding == "leak"]
        own = with_fields(Finding, self.rows, {"id": ours, "other": ours}).shapes
        self.shapes = {
            **own,
            "leak": with_fields(Finding, leaks, {"other": theirs}).shapes["other"],
        }

    def table(self) -> Table:
        homes = (self.shapes["leak" if row.finding == "leak" else "other"] for row in self.rows)
        details = {
            "": [self.shapes["id"][row.id] for row in self.rows],
            "other.": [home.get(row.other, {}) for home, row in zip(homes, self.rows, strict=True)],
        }
        return Table.of(Finding, self.rows, details)

    @overload
    def __getitem__(self, place: int) -> Finding: ...
    @overload
    def __getitem__(self, place: slice) -> Self: ...
    def __getitem__(self, place: int | slice) -> Finding | Self:
        return (
            replace(self, rows=self.rows[place]) if isinstance(place, slice) else self.rows[place]
        )
