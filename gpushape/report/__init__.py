"""Pages and pictures. Pages are self-contained HTML text; pictures are matplotlib figures."""

from gpushape.report.atlas import cluster_page as cluster_page
from gpushape.report.audit import audit_page as audit_page
from gpushape.report.cards import Card as Card
from gpushape.report.cards import Section as Section
from gpushape.report.figures import comparison as comparison
from gpushape.report.figures import inspection as inspection
from gpushape.report.galleries import classes_page as classes_page
from gpushape.report.galleries import duplicates_page as duplicates_page
from gpushape.report.galleries import gallery_page as gallery_page
from gpushape.report.galleries import outliers_page as outliers_page
from gpushape.report.galleries import search_page as search_page
from gpushape.report.scores import ClassScore as ClassScore
from gpushape.report.scores import evaluation_page as evaluation_page
