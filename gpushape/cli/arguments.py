"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from gpushape import options
from gpushape.cli.skips import Skipping

Methods = StrEnum("Methods", list(options.METHODS))  # type: ignore[misc]
ACCURATE = Methods("accurate")

IndexPath = Annotated[Path, Argument(metavar="INDEX", help="The index's folder.")]
# Text, because a Path would tidy the slashes of an id.
Sources = Annotated[
    list[str], Argument(metavar="SOURCE...", help="Files, folders, archives, or FILE#ID.")
]

Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N.", show_default="CUDA if present")]
Fields = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Metadata to show as columns, such as category,source_id; or all."),
]
Format = Annotated[Literal["table", "csv", "jsonl"], Option("--format", help="How rows print.")]
Html = Annotated[Path | None, Option(help="Also write a page that shows the results.")]
Method = Annotated[Methods, Option(help="How shapes are compared.")]
ModelPath = Annotated[Path | None, Option("--model", help="A model written by `gpushape fit`.")]
Neighbours = Annotated[
    int | None,
    Option(
        min=1,
        metavar="K",
        help="Fix the neighbourhood of --rerank, as the paper does.",
        show_default="chosen from the data",
    ),
]
Photos = Annotated[
    str | None,
    Option(
        metavar="FOLDER",
        help="Where --html finds the photos to draw shapes on; or none.",
        show_default="in the data set",
    ),
]
Rerank = Annotated[options.Rerank | None, Option(help="Re-rank by diffusion among neighbours.")]
StoredIn = Annotated[
    Path | None, Option("--index", metavar="INDEX", help="An index whose ids may name the shapes.")
]
Where = Annotated[
    list[str] | None, Option(help="Choose shapes by a filter, such as 'area>500 and holes=0'.")
]

_PANELS = {
    options.ReadOptions: "Reading",
    Skipping: "Reading",
    options.Invariance: "What counts as a difference",
}


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows a parameter such as `ReadOptions` to Typer as one option for each field."""
    given = inspect.signature(command).parameters.values()
    groups = {p.name: p.annotation for p in given if any(p.annotation is g for g in _PANELS)}
    shown = [p.replace(kind=p.KEYWORD_ONLY) for p in given if p.name not in groups]
    for group in groups.values():
        for field in fields(group):
            flag = [f"--{field.name.replace('_', '-')}"] * (field.default is False)
            option = Option(*flag, help=field.metadata["help"], rich_help_panel=_PANELS[group])
            parameter = inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY)
            typed = Annotated[field.type, option]  # type: ignore[name-defined]
            shown.append(parameter.replace(default=field.default, annotation=typed))

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    return run
