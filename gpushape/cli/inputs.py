"""Opens what the arguments name, and reports the inputs that gave no shape."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import gpushape
from gpushape.cli.output import counted, progress, say
from gpushape.errors import InputError
from gpushape.options import Invariance, ReadOptions

if TYPE_CHECKING:
    from gpushape.index import ShapeIndex
    from gpushape.index.storage.records import Id
    from gpushape.io import Batch, Skipped


def open_index(path: Path, device: str | None) -> "ShapeIndex":
    return gpushape.ShapeIndex(path, device, create=False)


def load_shapes(sources: Sequence[Path], options: ReadOptions, device: str | None) -> "Batch":
    """Reads the sources, saying what was skipped, and moves their contours to the device."""
    from gpushape.compute.devices import choose_device

    target, batches = choose_device(device), []
    with progress("Reading") as advance:
        for batch in gpushape.io.stream(gpushape.io.discover(sources, options), options):
            batches.append(batch)
            advance(len(batch))
            report_skips(batch.skipped)
    whole = gpushape.io.Batch.cat(batches)
    if not whole.ids:
        raise no_shapes(sources)
    report_several_objects(whole.several_objects, options)
    return replace(whole, contours=whole.contours.to(target))


def files_of(*sources: Path | None) -> Iterator[str]:
    """Each file that these sources stand for."""
    from gpushape.io import Entry, discover

    present = [source for source in sources if source and source.expanduser().exists()]
    yield from map(str, present)
    yield from (found.path for found in discover(present) if isinstance(found, Entry))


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


def no_shapes(sources: Sequence[Path]) -> InputError:
    return InputError(f"found no shape in {', '.join(map(str, sources))}")


def stored_ids(index: "ShapeIndex", texts: Iterable[str]) -> list["Id"]:
    """An argument is always text, so it names an integer id where the index has no such string."""
    return [
        int(text) if text.removeprefix("-").isdecimal() and text not in index else text
        for text in texts
    ]


def report_skips(skipped: Iterable["Skipped"]) -> None:
    for skip in skipped:
        say(f"skipped {skip.id}: {skip.reason}")


def report_several_objects(count: int, options: ReadOptions) -> None:
    if count and options.objects != "each":
        say(
            f"Kept only the largest of several objects in {counted(count, 'input')}; "
            "--objects each keeps them all, and --objects whole makes them one shape."
        )


def report_outer_only(index: "ShapeIndex", invariance: Invariance) -> None:
    if index.model.format == 1 and not invariance.outer_only:
        say("This index compares outer outlines only; `gpushape upgrade` adds holes and parts.")


def enforce(strict: bool, skipped: Sequence["Skipped"]) -> None:
    if strict and skipped:
        raise InputError(f"--strict: skipped {counted(len(skipped), 'input')}")
