"""Opens what the arguments name, and reports the inputs that gave no shape."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import gpushape
from gpushape.cli.output import counted, progress, say
from gpushape.cli.skips import Skipping, report_passed_over
from gpushape.errors import InputError
from gpushape.options import Invariance, ReadOptions

if TYPE_CHECKING:
    from gpushape.index import ShapeIndex
    from gpushape.index.storage.records import Id
    from gpushape.index.upkeep import StoredIndex
    from gpushape.io import Batch

NOT_STORED = " (the index has no such id either)"


def open_index(path: Path, device: str | None) -> "ShapeIndex":
    return gpushape.ShapeIndex(path, device, create=False)


def open_for_upkeep(path: Path) -> "StoredIndex":
    from gpushape.index.upkeep import open_stored

    return open_stored(path)


def load_shapes(
    sources: Sequence[str], options: ReadOptions, device: str | None, skipping: Skipping
) -> "Batch":
    """Reads the sources, saying what was skipped, and moves their contours to the device."""
    from gpushape.compute.devices import choose_device
    from gpushape.io.selection import batches

    check_present(sources)
    target, parts = choose_device(device), []
    with skipping.reported() as report, progress("Reading") as advance:
        for batch in batches(sources, options):
            parts.append(batch)
            advance(len(batch))
            report(batch.skipped)
    whole = gpushape.io.Batch.cat(parts)
    report_passed_over(whole.passed_over)
    if not whole.ids:
        raise no_shapes(sources)
    report_several_objects(whole.several_objects, options)
    return replace(whole, contours=whole.contours.to(target))


def check_present(sources: Iterable[str], advice: str = "") -> None:
    """`advice` says how else the command can be given an id."""
    from gpushape.io.selection import locate

    for source in sources:
        if locate(source) is None:
            hint = "; to name a shape by its id, put its source's folder or archive before it"
            raise InputError(
                f"{source}: no such file or folder{hint * bool(advice or '#' in source)}{advice}"
            )


def files_of(*sources: str | Path | None) -> Iterator[str]:
    """Each file that these sources stand for."""
    from gpushape.io import Entry
    from gpushape.io.containers import ARCHIVES
    from gpushape.io.discovery import files_in
    from gpushape.io.names import suffix_of
    from gpushape.io.readers import BY_SUFFIX
    from gpushape.io.selection import Pick, locate

    places = (locate(source) for source in sources if source)
    present = [place.path if isinstance(place, Pick) else place for place in places if place]
    yield from map(str, present)
    readable = {*BY_SUFFIX, *ARCHIVES} - {""}
    files = (found for found in files_in(present) if isinstance(found, Entry))
    yield from (file.path for file in files if suffix_of(file.name) in readable)


def labels_of(batch: "Batch", how: str, optional: bool = False) -> list[str]:
    """Labels that were asked for must exist. "auto" says what it chose, or that it found none."""
    from gpushape.io.labels import choose_labels, find_labels

    try:
        chosen = choose_labels(batch.ids, batch.metadata) if how == "auto" else how
        labels = find_labels(batch.ids, chosen, batch.metadata)
    except InputError as error:
        if how != "auto" or not optional:
            raise
        say(f"Fitting without labels: {error}")
        return []
    if how == "auto":
        names = sorted(set(labels))
        say(f"Chose --labels {chosen}: {len(names):,} classes, such as {', '.join(names[:3])}.")
    return labels


def no_shapes(sources: Sequence[str]) -> InputError:
    return InputError(f"found no shape in {', '.join(sources)}")


def stored_ids(index: "StoredIndex", texts: Iterable[str]) -> list["Id"]:
    from gpushape.index.ids import typed_ids

    return [next(filter(index.__contains__, typed_ids(text)), text) for text in texts]


def report_several_objects(count: int, options: ReadOptions) -> None:
    if count and options.objects != "each":
        say(
            f"Kept only the largest of several objects in {counted(count, 'input')}; "
            "--objects each keeps them all, and --objects whole makes them one shape."
        )


def report_outer_only(index: "ShapeIndex", invariance: Invariance) -> None:
    if index.model.format == 1 and not invariance.outer_only:
        command = shlex.join(["gpushape", "upgrade", str(index.path)])
        say(f"This index compares outer outlines only; `{command}` adds holes and parts.")
