"""The command line: arguments in, tables out.

Commands import the library inside their bodies, so that `--help` does not wait for torch.
"""

import io
import re
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from gpushape import __version__
from gpushape.cli import (
    auditing,
    building,
    curating,
    demo,
    explaining,
    grouping,
    measures,
    scoring,
    searching,
    upkeep,
)
from gpushape.cli.arguments import with_option_groups
from gpushape.cli.output import say
from gpushape.errors import GpushapeError

_TORCH_OUT_OF_MEMORY = "out of memory|can't allocate memory"
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Search": (demo.demo, building.index, searching.search, scoring.distances),
    "Understand": (
        explaining.inspect,
        explaining.compare,
        auditing.audit,
        curating.duplicates,
        curating.outliers,
        grouping.cluster,
        measures.measure,
    ),
    "Learn from labels": (grouping.classify, scoring.evaluate, scoring.fit),
    "Look after an index": (
        upkeep.info,
        upkeep.export,
        upkeep.remove,
        upkeep.compact,
        upkeep.upgrade,
        upkeep.verify,
    ),
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(with_option_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpushape {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Find similar 2D shapes, on CUDA or the CPU."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack an id's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(str(message))  # type: ignore[assignment]
            app(arguments, prog_name="gpushape")
    except (GpushapeError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(_TORCH_OUT_OF_MEMORY, str(error)):
            raise
        for line in (str(error) or "out of memory").splitlines():
            say(f"error: {line}")
        sys.exit(1)
