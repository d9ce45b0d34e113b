"""Masks and outlines: tracing, resampling, drawing and closing."""

from gpushape.geometry.closing import close
from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.generate import generate, vary
from gpushape.geometry.lattice import Outlines, pack, unpack
from gpushape.geometry.raster import rasterize
from gpushape.geometry.resample import resample
from gpushape.geometry.shapes import as_contours
from gpushape.geometry.trace import trace

__all__ = [
    "POINTS",
    "Contours",
    "Outlines",
    "as_contours",
    "close",
    "generate",
    "pack",
    "rasterize",
    "resample",
    "trace",
    "unpack",
    "vary",
]
