"""Ordinary PNG files, which kornia_rs decodes several times as fast as Pillow."""

import re
import struct
import zlib
from typing import IO

import numpy as np
from PIL import Image

from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.parsing.kernels import once_repaid

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBB3s")  # width, height, bits, colour type, and ways such as interlacing
_USUAL_WAYS = bytes(3)
_GREY, _RGB, _PALETTE, _RGBA = 0, 2, 3, 6
_BITS = {_GREY: (1, 8, 16), _PALETTE: (1, 2, 4, 8), _RGB: (8,), _RGBA: (8,)}
_KINDS = {_GREY: "mono", _RGB: "rgb", _RGBA: "rgba"}
_FLAT = 32  # pixels for each byte of a file: from here on, it is mostly flat regions
# Transparency, animation, orientation and a figure's mark are left to Pillow.
_TELLING = re.compile(rb"tRNS|acTL|eXIf|(tEXt|iTXt|zTXt)(?is:.{0,200}(exif|xmp|matplotlib))")


def decoded(file: IO[bytes]) -> Image.Image | np.ndarray | None:
    """Grey comes as an array. None for any other file, and for an unusual or damaged header."""
    if file.read(8) != SIGNATURE or not (chunks := _before_pixels(file)):
        return None
    if len(header := chunks.get(b"IHDR", b"")) != _HEADER.size:
        return None
    width, height, bits, colour, ways = _HEADER.unpack(header)
    if ways != _USUAL_WAYS or bits not in _BITS.get(colour, ()) or not width * height:
        return None
    if colour == _PALETTE and b"PLTE" not in chunks:
        return None
    check_limit(width * height, MAX_PIXELS, "pixels")
    rest = file.read()
    # Only Pillow finds an orientation that follows the pixels, or does without the closing chunk.
    if b"eXIf" in rest or b"IEND" not in rest[-64:]:
        return None

    # PNG filters whole bytes, so under a new header, indices and rows of bits decode as grey.
    stored = -(-width * min(bits, 8) // 8), height, max(bits, 8), colour * (colour != _PALETTE)
    rows = _rows(rest, *stored)
    if colour == _GREY:
        return np.unpackbits(rows, 1, width).view(np.bool_) if bits == 1 else rows
    mode = _KINDS.get(colour, "P").upper()
    layout = mode if bits == 8 else f"P;{bits}"
    picture = Image.frombuffer(mode, (width, height), rows, "raw", layout, 0, 1)
    if colour == _PALETTE:
        picture.putpalette(chunks[b"PLTE"])
    return picture


def _before_pixels(file: IO[bytes]) -> dict[bytes, bytes] | None:
    """The chunks by their names. The file is left where its pixels begin."""
    chunks = {}
    while (start := file.read(8))[4:] != b"IDAT":
        length = int.from_bytes(start[:4])
        chunk = start[4:] + file.read(min(length, 1 << 20))
        if zlib.crc32(chunk).to_bytes(4) != file.read(4) or _TELLING.match(chunk):
            return None
        chunks[chunk[:4]] = chunk[4:]
    file.seek(-8, 1)
    return chunks


def _rows(chunks: bytes, width: int, height: int, bits: int, colour: int) -> np.ndarray:
    is_flat = (bits, colour) == (8, _GREY) and width * height > _FLAT * len(chunks)
    if is_flat and (rows := _flat_rows(chunks, width, height)) is not None:
        return rows
    import kornia_rs

    header = b"IHDR" + _HEADER.pack(width, height, bits, colour, _USUAL_WAYS)
    start = SIGNATURE + _HEADER.size.to_bytes(4) + header + zlib.crc32(header).to_bytes(4)
    decode = kornia_rs.io.decode_image_png_u16 if bits == 16 else kornia_rs.io.decode_image_png_u8
    return decode(start + chunks, (height, width), _KINDS[colour]).reshape(height, -1)


def _flat_rows(chunks: bytes, width: int, height: int) -> np.ndarray | None:
    """The same, sooner, for masks. Any fault is left for kornia_rs to name."""
    if not (kernel := once_repaid("flat_png")):
        return None
    import imagecodecs

    packed, start, size = [], 0, height * (width + 1)
    while chunks[start + 4 : start + 8] == b"IDAT":
        end = start + 8 + int.from_bytes(chunks[start : start + 4])
        if zlib.crc32(chunks[start + 4 : end]).to_bytes(4) != chunks[end : end + 4]:
            return None
        packed.append(chunks[start + 8 : end])
        start = end + 4
    filtered = np.empty(size + kernel.LANES, np.uint8)
    try:
        found = imagecodecs.zlibng_decode(b"".join(packed), out=filtered.data[:size])
    except imagecodecs.ZlibngError:
        return None
    return kernel.unfiltered(filtered, height, width) if len(found) == size else None
