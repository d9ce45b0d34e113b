"""Scores for labelled collections, and the papers' protocols."""

from gpushape.evaluation.summary import ClassResult, Evaluation, evaluate

__all__ = ["ClassResult", "Evaluation", "evaluate"]
