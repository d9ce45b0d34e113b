"""Masks and outlines: tracing, resampling, drawing and closing."""

from gpushape.geometry.closing import close as close
from gpushape.geometry.contours import POINTS as POINTS
from gpushape.geometry.contours import Contours as Contours
from gpushape.geometry.generate import generate as generate
from gpushape.geometry.generate import vary as vary
from gpushape.geometry.raster import rasterize as rasterize
from gpushape.geometry.resample import resample as resample
from gpushape.geometry.shapes import Shapes as Shapes
from gpushape.geometry.shapes import ShapesLike as ShapesLike
from gpushape.geometry.shapes import as_contours as as_contours
from gpushape.geometry.trace import trace as trace
