"""Scores for labelled collections, and the papers' protocols."""

from gpushape.evaluation import protocols as protocols
from gpushape.evaluation.summary import Evaluation as Evaluation
from gpushape.evaluation.summary import evaluate as evaluate
