"""Pages and pictures. Pages are self-contained HTML text; pictures are matplotlib figures."""

from gpushape.report.figures import comparison as comparison
from gpushape.report.figures import inspection as inspection
from gpushape.report.pages import Card as Card
from gpushape.report.pages import ClassScore as ClassScore
from gpushape.report.pages import Section as Section
from gpushape.report.pages import evaluation_page as evaluation_page
from gpushape.report.pages import gallery_page as gallery_page
