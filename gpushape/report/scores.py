"""The page of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpushape.report.rendering import render
from gpushape.report.svg import Drawn

_WORST = 12  # classes, and confusions


@dataclass(frozen=True)
class ClassScore:
    label: str
    score: float  # from 0 to 100
    count: int
    outline: Drawn | None = None  # of one member
    confused_with: str | None = None


def evaluation_page(
    title: str,
    scores: Mapping[str, float],
    recall: Sequence[float],
    precision: Sequence[float],
    classes: Sequence[ClassScore],
    summary: str = "",
    confusions: Sequence[tuple[str, str, int]] = (),
) -> str:
    """Headline scores, a precision-recall curve (both 0 to 1) and the worst classes.

    Args:
        confusions: A class, what it was taken for, and how often; the most frequent first.
    """
    named = {kind.label: kind for kind in classes}
    return render(
        "evaluation.html",
        title,
        summary,
        scores=scores,
        curve=[(float(r), float(p)) for r, p in zip(recall, precision, strict=True)],
        worst=sorted(classes, key=lambda kind: kind.score)[:_WORST],
        class_count=len(classes),
        confusions=[(named[true], named[taken], n) for true, taken, n in confusions[:_WORST]],
    )
