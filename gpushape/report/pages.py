"""Offline HTML pages: no scripts, no outside files, and every user's text escaped."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpushape.report import svg
from gpushape.report.svg import Drawn

_WORST_CLASSES = 12


@dataclass(frozen=True)
class Card:
    """One shape in a gallery."""

    id: str | int
    outline: Drawn
    distance: float | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    """Shapes that belong together: a query's matches after their `lead`, or a plain group."""

    title: str
    cards: Sequence[Card]
    lead: Card | None = None


@dataclass(frozen=True)
class ClassScore:
    label: str
    score: float  # from 0 to 100
    count: int
    outline: Drawn | None = None  # of one member
    confused_with: str | None = None


def gallery_page(title: str, sections: Sequence[Section], summary: str = "") -> str:
    """A page of search results, duplicate groups or outliers."""
    drawings: dict[str, int] = {}  # a shape that many queries find is drawn once

    def drawing(outline: Drawn) -> int:
        return drawings.setdefault(svg.path(outline), len(drawings))

    return _render(
        "gallery.html",
        title=title,
        summary=summary,
        sections=sections,
        drawing=drawing,
        drawings=drawings,
    )


def evaluation_page(
    title: str,
    scores: Mapping[str, float],
    recall: Sequence[float],
    precision: Sequence[float],
    classes: Sequence[ClassScore],
    summary: str = "",
) -> str:
    """A page with headline scores, a precision-recall curve (both 0 to 1) and the worst classes."""
    return _render(
        "evaluation.html",
        title=title,
        summary=summary,
        scores=scores,
        curve=[(float(r), float(p)) for r, p in zip(recall, precision, strict=True)],
        worst=sorted(classes, key=lambda kind: kind.score)[:_WORST_CLASSES],
        class_count=len(classes),
        path=svg.path,
    )


def _render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = _plain
    return environment.get_template(template).render(side=svg.SIDE, **values)


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
