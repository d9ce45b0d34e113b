"""Each named method as one value, and the functions and modules that users call them through."""

from gpushape.methods.closed import WithClosing
from gpushape.methods.comparison import Comparison, compare
from gpushape.methods.encoder import ShapeEncoder
from gpushape.methods.fitting import fit
from gpushape.methods.method import Descriptors, Method
from gpushape.methods.model import Model
from gpushape.methods.named import METHODS, get_method
from gpushape.methods.pairwise import pairwise
from gpushape.methods.rerank import rerank

__all__ = [
    "METHODS",
    "Comparison",
    "Descriptors",
    "Method",
    "Model",
    "ShapeEncoder",
    "WithClosing",
    "compare",
    "fit",
    "get_method",
    "pairwise",
    "rerank",
]
