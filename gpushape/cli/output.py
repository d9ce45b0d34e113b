"""Results go to stdout, and everything else to stderr. A user's text stays text in both."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gpushape.errors import InputError
from gpushape.outputs import atomic_write, check_output
from gpushape.tables import as_json, printable, spreadsheet_row

Row = Mapping[str, Any]


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_rows(
    rows: Iterable[Row], columns: Sequence[str], form: str, more: Mapping[str, Sequence[Any]] = {}
) -> None:
    """JSON lines hold every field of a row; tables and CSV hold `columns`. All add `more`."""
    rows = ({**row, **{name: c[n] for name, c in more.items()}} for n, row in enumerate(rows))
    columns = [*columns, *more]
    if form == "jsonl":
        for row in rows:
            print(json.dumps(row))
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(spreadsheet_row(columns))
        writer.writerows(spreadsheet_row(row[name] for name in columns) for row in rows)
    else:
        _print_table([[row[name] for name in columns] for row in rows], columns)


def _table_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    text = as_json(value) if isinstance(value, list | dict) else str(value)
    return "" if value is None else printable(text)


def _print_table(rows: list[list[Any]], columns: Sequence[str]) -> None:
    """Padded by hand: rich's tables shorten ids to fit, and take a second a thousand rows."""
    from rich.cells import cell_len

    texts = [list(map(_table_cell, row)) for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [not any(isinstance(row[n], str) for row in rows) for n in range(len(columns))]
    for line in texts:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = zip(line, gaps, numeric, strict=True)
        print("  ".join(gap + text if right else text + gap for text, gap, right in cells).rstrip())


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and nothing elsewhere. Yields a function that counts shapes."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import progress as bars
    from rich.console import Console

    done = bars.TextColumn("{task.fields[done]}")
    columns = bars.TextColumn(doing), bars.BarColumn(), done, bars.TimeElapsedColumn()
    console = Console(file=sys.stderr, markup=False)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None, done="")

        def advance(count: int) -> None:
            shapes = int(bar.tasks[0].completed) + count
            bar.update(task, completed=shapes, done=counted(shapes, "shape"))

        yield advance


def check_page(path: Path | None, photos: str | None = None) -> None:
    if path:
        check_output(path, ".html", ".htm")
    elif photos:
        raise InputError("--photos needs --html")
    if photos and photos != "none" and not Path(photos).expanduser().is_dir():
        raise InputError(f"{photos}: no such folder; --photos takes a folder, or none")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with atomic_write(check_output(path)) as file:
        yield file
    say(f"Wrote {path}")


def write_page(path: Path, page: str) -> None:
    with writing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
