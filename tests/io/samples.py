"""Small generated inputs, and ways to look at what was read from them."""

import json

import numpy as np
from PIL import Image, ImageDraw

from gpushape import io

# An F has no symmetry, so any turn or flip shows.
F = np.array(
    [
        (0, 0),
        (40, 0),
        (40, 12),
        (12, 12),
        (12, 24),
        (30, 24),
        (30, 36),
        (12, 36),
        (12, 60),
        (0, 60),
    ],
    float,
)


def draw(outline, size):
    image = Image.new("1", size)
    ImageDraw.Draw(image).polygon([tuple(point) for point in outline], fill=1)
    return np.array(image.convert("L")) > 0


def letter():
    return draw(F + np.array([14, 10]), (72, 88))


def blob(count=40, seed=0, centre=(50, 40)):
    rng = np.random.default_rng(seed)
    turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radius = 20 + sum(rng.uniform(1, 3) * np.cos(k * turn + rng.uniform(0, 6)) for k in (2, 3, 5))
    return (np.stack([radius * np.cos(turn), radius * np.sin(turn)], 1) + centre).round(2)


def grey(mask, on=255, off=0, dtype=np.uint8):
    return Image.fromarray(np.where(mask, on, off).astype(dtype))


def paint(mask, on, off):
    return Image.fromarray(np.where(mask[..., None], on, off).astype(np.uint8))


def save(image, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **settings)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    path.write_bytes(text.encode())
    return path


def rows(points, pattern="{},{}\n"):
    return "".join(pattern.format(x, y) for x, y in points.tolist())


def findings(source, **options):
    settings = io.ReadOptions(**options)
    return [
        found
        for entry in io.discover(source, settings)
        for found in ([entry] if isinstance(entry, io.Skipped) else io.read(entry, settings))
    ]


def only_shape(source, **options):
    (found,) = findings(source, **options)
    assert isinstance(found, io.Item), found
    return found.shape


def reasons(source, **options):
    batch = io.load(source, io.ReadOptions(**options))
    return {skip.id: skip.reason for skip in batch.skipped}


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def in_place(item, shape):
    """A cropped mask put back into its image."""
    whole = np.zeros(shape, bool)
    (left, top), (height, width) = item.offset, item.shape.shape
    whole[top : top + height, left : left + width] = item.shape
    return whole


def bounds(contours, row=0):
    points = contours.points[row].numpy()
    return np.concatenate([points.min(0), points.max(0)])
