"""Pages and pictures. Pages are self-contained HTML text; pictures are matplotlib figures."""

from gpushape.report.figures import comparison, inspection
from gpushape.report.pages import Card, ClassScore, Section, evaluation_page, gallery_page

__all__ = [
    "Card",
    "ClassScore",
    "Section",
    "comparison",
    "evaluation_page",
    "gallery_page",
    "inspection",
]
