"""The `measure` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpushape.cli import arguments as a
from gpushape.cli import inputs
from gpushape.cli.fields import field_columns
from gpushape.cli.output import print_rows, progress
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping, report_passed_over
from gpushape.errors import InputError
from gpushape.options import DEFAULT_OPTIONS, ReadOptions
from gpushape.outputs import is_index

if TYPE_CHECKING:
    from gpushape.index.analysis.measurements import Measurements

_RUN_ROWS = 4096


def measure(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Files, folders or archives; or one index.")
    ],
    harmonics: Annotated[
        int, Option(min=0, metavar="N", help="Add N harmonics of elliptic Fourier coefficients.")
    ] = 0,
    normalize: Annotated[
        bool, Option(help="Whether to rid the coefficients of size, turn and starting point.")
    ] = True,
    where: a.Where = None,
    fields: a.Fields = None,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Print each shape's centroid, box, axes, angle, eccentricity, solidity and circularity."""
    if indexes := list(filter(is_index, sources)):
        if len(sources) > 1 or options != DEFAULT_OPTIONS:
            raise InputError(f"{indexes[0]} is an index; give it alone, with no reading option")
        with inputs.open_index(Path(indexes[0]), device) as index, progress("Measuring"):
            found = index.measure(where, harmonics, normalize=normalize)
            more = field_columns(found, fields, index)
    elif where:
        raise InputError("--where needs an index; build one with `gpushape index`")
    else:
        found = _of_files(sources, options, skipping, harmonics).finished(normalize)
        more = field_columns(found, fields)
    print_rows(_rows(found), ["id", *found.columns()], form, more)
    skipping.enforce(found.skipped)


def _of_files(
    sources: list[str], options: ReadOptions, skipping: Skipping, harmonics: int
) -> "Measurements":
    from gpushape.index.analysis.measurements import Measurements
    from gpushape.index.analysis.measuring import measure_files

    inputs.check_present(sources)
    parts = []
    with skipping.reported() as report, progress("Measuring") as advance:
        for part in measure_files(sources, options, harmonics):
            parts.append(part)
            advance(len(part))
            report(part.skipped)
    whole = Measurements.cat(parts)
    report_passed_over(whole.passed_over)
    if not whole.ids:
        raise inputs.no_shapes(sources)
    inputs.report_several_objects(whole.several_objects, options)
    return whole


def _rows(found: "Measurements") -> Iterator[dict[str, Any]]:
    for start in range(0, len(found), _RUN_ROWS):
        columns = found.select(range(start, min(start + _RUN_ROWS, len(found)))).table().columns
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))
