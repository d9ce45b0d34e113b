"""Results go to stdout, and everything else to stderr. A user's text stays text in both."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gpushape.outputs import atomic_write, check_output

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Spells out control characters, which would otherwise drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_rows(rows: Iterable[Row], columns: Sequence[str], form: str) -> None:
    """JSON lines hold every field of a row; tables and CSV hold `columns`."""
    if form == "jsonl":
        for row in rows:
            print(json.dumps(row))
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_spreadsheet_cell(row[name]) for name in columns] for row in rows)
    else:
        _print_table([[row[name] for name in columns] for row in rows], columns)


def _spreadsheet_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return "'" * value.startswith(_FORMULA_STARTS) + printable(value)


def _print_table(rows: list[list[Any]], columns: Sequence[str]) -> None:
    """Padded by hand: rich's tables shorten ids to fit, and take a second a thousand rows."""
    from rich.cells import cell_len

    texts = [list(columns)]
    texts += [[f"{v:.4f}" if isinstance(v, float) else printable(str(v)) for v in r] for r in rows]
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


def check_page(path: Path | None) -> None:
    if path:
        check_output(path, ".html", ".htm")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with atomic_write(check_output(path)) as file:
        yield file
    say(f"Wrote {path}")


def write_page(path: Path, page: str) -> None:
    with writing(path) as file:
        file.write(page.encode(errors="backslashreplace"))
