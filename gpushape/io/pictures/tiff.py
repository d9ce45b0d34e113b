"""TIFF files, which hold scans, but also stacks of masks and labels of any type."""

from collections.abc import Iterator
from itertools import chain, combinations
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 2, 3, 5, 6, 8  # photometric codes
_JPEG, _ORIENTATION = (6, 7), 274
_ALPHAS = (1, 2)  # kinds of extra sample
_MAX_PAGE_BYTES = 8 * MAX_PIXELS


def planes(file: IO[bytes]) -> Iterator[tuple[int | None, Image.Image | np.ndarray]]:
    """Upright pictures, or grey values [H,W], with their numbers if there are several."""
    from tifffile import TiffFile

    with TiffFile(file, name="picture") as tiff:
        wanted = [n for n in range(len(tiff.pages)) if not _is_extra(_page(tiff, n))]
        further = 0  # planes beyond one a page
        for number in wanted or [0]:
            page = _page(tiff, number)
            found = _planes_of(tiff, page)
            first, second = next(found), next(found, None)
            if second is None:
                yield (number + further if len(wanted) > 1 else None), first
                continue
            for nth, plane in enumerate(chain([first, second], found)):
                yield number + further + nth, plane
            further += nth


def _page(tiff: "TiffFile", number: int) -> "TiffPage":
    return tiff.pages.get(number).aspage()


def _is_extra(page: "TiffPage") -> bool:
    """A thumbnail, a level of a pyramid, or GDAL's mask of the pixels that hold data."""
    return page.is_reduced or page.is_mask


def _planes_of(tiff: "TiffFile", page: "TiffPage") -> Iterator[Image.Image | np.ndarray]:
    check_limit(page.imagewidth * page.imagelength, MAX_PIXELS, "pixels")
    check_limit(page.nbytes, _MAX_PAGE_BYTES, "bytes in one page")
    if page.dtype is not None and page.dtype.kind == "c":
        raise InputError("it holds complex values, not plain numbers")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > tiff.filehandle.size:
        raise EOFError("it is cut short")
    for values in _arrays(tiff, page):  # [S,D,H,W,S]: samples lie either first or last
        for samples in values.transpose(1, 2, 3, 0, 4):
            for plane in _pictures(page, samples.reshape(*samples.shape[:2], -1)):
                yield _upright(plane, page.tags.valueof(_ORIENTATION, 1))


def _arrays(tiff: "TiffFile", page: "TiffPage") -> Iterator[np.ndarray]:
    """ImageJ describes only the first plane of a large stack, and appends the others to it."""
    yield page.asarray(squeeze=False, maxworkers=1)
    if len(tiff.pages) == 1 and (tiff.is_imagej or tiff.is_shaped) and tiff.series[0].is_truncated:
        kind = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
        for nth in range(1, tiff.series[0].size // page.size):
            offset = page.dataoffsets[0] + nth * page.nbytes
            yield tiff.filehandle.read_array(kind, page.size, offset).reshape(page.shaped)


def _pictures(page: "TiffPage", samples: np.ndarray) -> list[Image.Image | np.ndarray]:
    """Samples [H,W,S] as one picture, or as several where each is a mask of its own."""
    kind, bands = page.photometric, list(np.moveaxis(samples, 2, 0))
    has_alpha = any(extra in _ALPHAS for extra in page.extrasamples[:1])
    if kind == _PALETTE and page.colormap is not None and samples.dtype.itemsize == 1:
        colours = page.colormap >> (8 if page.colormap.max() > 255 else 0)
        return [_with_palette(bands[0], colours.T)]
    if kind == _WHITE_IS_ZERO and not page.is_shaped:  # tifffile marks any array of bools so
        if samples.dtype.itemsize > 1:
            return [bands[0].max() - bands[0]]
        return [_with_palette(bands[0], np.linspace([255] * 3, 0, 2**page.bitspersample))]
    if kind == _LAB:
        return [bands[0]]
    if kind == _CMYK:
        return [Image.merge("CMYK", [*map(Image.fromarray, _bytes(samples)[:4])])]
    if kind == _YCBCR and page.compression not in _JPEG:  # which gives RGB
        return [Image.merge("YCbCr", [*map(Image.fromarray, _bytes(samples))])]
    if kind in (_RGB, _YCBCR) and not (
        page.is_shaped and page.axes[0] == "S" and _are_masks(bands)
    ):
        mode = "RGBA" if has_alpha else "RGB"
        return [Image.merge(mode, [*map(Image.fromarray, _bytes(samples)[: len(mode)])])]
    if has_alpha and len(bands) == 2:
        return [Image.merge("LA", [*map(Image.fromarray, _bytes(samples))])]
    return [band.view(np.uint8) if band.dtype == np.bool_ else band for band in bands]


def _are_masks(bands: list[np.ndarray]) -> bool:
    """tifffile saves a stack of three or four masks as the planes of a colour picture."""
    two_valued = all(((band == 0) | (band == band.max())).all() for band in bands)
    filled = [np.count_nonzero(band) for band in bands]
    alike = any(np.array_equal(a, b) for a, b in combinations(bands, 2))
    return bool(two_valued and not alike and 0 < min(filled) <= max(filled) < bands[0].size / 2)


def _bytes(samples: np.ndarray) -> np.ndarray:
    """[H,W,S] of any depth -> uint8 [S,H,W]."""
    if samples.dtype != np.uint8:
        samples = (samples.clip(0) * np.float32(255 / (samples.max() or 1))).round().astype("u1")
    return np.moveaxis(samples, 2, 0)


def _with_palette(indices: np.ndarray, colours: np.ndarray) -> Image.Image:
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours.astype(np.uint8).tobytes())
    return image


def _upright(plane: Image.Image | np.ndarray, orientation: int) -> Image.Image | np.ndarray:
    if isinstance(plane, Image.Image):
        plane.getexif()[_ORIENTATION] = orientation
        ImageOps.exif_transpose(plane, in_place=True)
        return plane
    plane = plane.T if orientation > 4 else plane
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    return np.ascontiguousarray(np.flip(plane, tuple(flips)))
