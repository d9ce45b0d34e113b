"""How closely `measure` agrees with scikit-image, on masks and on the same shapes once stored."""

import numpy as np
from sets import Sets, table
from skimage.measure import label, regionprops

import gpushape
from gpushape import io
from gpushape.geometry.rings import NOISE

SETS = {"Nuclei": ("formats/labels", "*.tif", 1), "MPEG-7": ("mpeg7", "*.gif", 4)}
SETS |= {"Swedish Leaf": ("swedish_leaf", "*.png", 8), "Icons": ("icons", "*.png", 4)}
GROUPS = ["Centroid, px", "Box, px", "Axes, %", "Angle, °", "Eccentricity", "Solidity"]


def without_noise(mask: np.ndarray) -> np.ndarray:
    """Less the specks and pinholes that an index does not keep."""
    parts, gaps = (
        label(mask, connectivity=2),
        label(np.pad(~mask, 1, constant_values=1), connectivity=1),
    )
    sizes = np.bincount(parts.ravel())
    least = sizes[1:].max() / NOISE
    return (mask & (sizes >= least)[parts]) | (
        ~mask & (np.bincount(gaps.ravel()) < least)[gaps[1:-1, 1:-1]]
    )


def errors(found: gpushape.index.Measurements, masks: list[np.ndarray]) -> np.ndarray:
    """[groups,N]. Round shapes have no angle to speak of."""
    regions = [regionprops(mask.view(np.uint8))[0] for mask in masks]

    def apart(names: str, theirs: list) -> np.ndarray:
        return (
            np.array([found[n].cpu() for n in names.split()])
            - np.reshape(theirs, (len(regions), -1)).T
        )

    axes = [(r.axis_major_length, r.axis_minor_length) for r in regions]
    turn = apart("angle", [90 - np.degrees(r.orientation) for r in regions])
    groups = (
        apart("centroid_y centroid_x", [r.centroid for r in regions]),
        apart("min_y min_x max_y max_x", [np.array(r.bbox) - 0.5 for r in regions]),
        100 * apart("major_axis minor_axis", axes) / np.transpose(axes),
        ((turn + 90) % 180 - 90) * [r.eccentricity > 0.3 for r in regions],
        apart("eccentricity", [r.eccentricity for r in regions]),
        apart("solidity", [r.solidity for r in regions]),
    )
    return np.array([np.abs(group).max(0) for group in groups])


def run(sets: Sets) -> None:
    exact, stored = [], []
    for name, (folder, pattern, step) in SETS.items():
        entries = io.discover(sorted((sets.root / folder).rglob(pattern))[::step])
        items = [item for entry in entries for item in io.read(entry) if isinstance(item, io.Item)]
        masks = [item.shape > 0 for item in items]
        (index := gpushape.ShapeIndex(device=sets.device)).add(masks)
        given = errors(gpushape.measure(masks), masks)
        kept = errors(index.measure(), list(map(without_noise, masks)))
        exact.append([name, len(masks), f"{given.max():.0e}"])
        stored.append([name, *(f"{e:.2g}" for e in np.percentile(kept, 95, 1))])
    table("Masks", ["Set", "Shapes", "Largest difference"], exact)
    table("Stored shapes: 95th percentiles", ["Set", *GROUPS], stored)
