"""Find similar 2D shapes, on CUDA or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Loaded on first use, so that the command starts without torch.
_EXPORTS = {
    "compute.dispatch": ["kernels"],
    "descriptors.angular": ["angular_patterns"],
    "errors": ["GpushapeError", "InputError", "StorageError"],
    "geometry": ["Contours", "close", "generate", "rasterize", "resample", "trace"],
    "index": ["ShapeIndex"],
    "index.analysis.measuring": ["measure"],
    "io.memory": ["as_batch"],
    "matching.chi2": ["chi2"],
    "matching.diffusion": ["lcdp"],
    "matching.procrustes": ["align"],
    "methods": ["Model", "ShapeEncoder", "ShapeLoss", "compare", "fit", "paired", "pairwise"],
    "evaluation": ["evaluate"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
_MODULES = ("evaluation", "geometry", "index", "io", "methods", "report", "transforms")
__all__ = sorted(_HOME)

if TYPE_CHECKING:
    from gpushape import index as index
    from gpushape import io as io
    from gpushape import report as report
    from gpushape.compute.dispatch import kernels as kernels
    from gpushape.descriptors.angular import angular_patterns as angular_patterns
    from gpushape.errors import GpushapeError as GpushapeError
    from gpushape.errors import InputError as InputError
    from gpushape.errors import StorageError as StorageError
    from gpushape.evaluation import evaluate as evaluate
    from gpushape.geometry import Contours as Contours
    from gpushape.geometry import close as close
    from gpushape.geometry import generate as generate
    from gpushape.geometry import rasterize as rasterize
    from gpushape.geometry import resample as resample
    from gpushape.geometry import trace as trace
    from gpushape.index import ShapeIndex as ShapeIndex
    from gpushape.index.analysis.measuring import measure as measure
    from gpushape.io.memory import as_batch as as_batch
    from gpushape.matching.chi2 import chi2 as chi2
    from gpushape.matching.diffusion import lcdp as lcdp
    from gpushape.matching.procrustes import align as align
    from gpushape.methods import Model as Model
    from gpushape.methods import ShapeEncoder as ShapeEncoder
    from gpushape.methods import ShapeLoss as ShapeLoss
    from gpushape.methods import compare as compare
    from gpushape.methods import fit as fit
    from gpushape.methods import paired as paired
    from gpushape.methods import pairwise as pairwise


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"gpushape.{name}")
    if name not in _HOME:
        raise AttributeError(f"module 'gpushape' has no attribute {name!r}")
    return getattr(import_module(f"gpushape.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
