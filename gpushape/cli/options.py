"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Formats = StrEnum("Formats", "table csv jsonl")
Methods = StrEnum("Methods", "accurate fast apbap sc idsc pmms")
Reranks = StrEnum("Reranks", "lcdp")
Foregrounds = StrEnum("Foregrounds", "auto light dark")
ObjectChoices = StrEnum("ObjectChoices", "largest each labels")
YAxes = StrEnum("YAxes", "auto down up")

_READING = "Reading"

IndexPath = Annotated[Path, Argument(metavar="INDEX", help="The index's folder.")]
Sources = Annotated[list[Path], Argument(metavar="SOURCE...", help="Files, folders or archives.")]

Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N.", show_default="CUDA if present")]
Format = Annotated[Formats, Option("--format", help="How rows are printed.")]
Html = Annotated[Path | None, Option(help="Also write a page that shows the results.")]
Method = Annotated[Methods, Option(help="How shapes are compared.")]
Mirror = Annotated[bool, Option(help="Whether a shape matches its mirror image.")]
ModelPath = Annotated[Path | None, Option("--model", help="A model written by `gpushape fit`.")]
Rerank = Annotated[Reranks | None, Option(help="Re-rank by diffusion among neighbours.")]
Where = Annotated[
    list[str] | None, Option(help="Keep shapes that meet a condition, such as 'area>500'.")
]

Foreground = Annotated[
    Foregrounds, Option(help="Whether objects are light or dark.", rich_help_panel=_READING)
]
Objects = Annotated[
    ObjectChoices,
    Option(help="A picture's largest object, each one, or each label.", rich_help_panel=_READING),
]
Ignore = Annotated[
    int | None, Option(help="The label that marks no object.", rich_help_panel=_READING)
]
YAxis = Annotated[YAxes, Option(help="Where y points in outline files.", rich_help_panel=_READING)]
Strict = Annotated[
    bool,
    Option("--strict", help="Exit with 1 if any input was skipped.", rich_help_panel=_READING),
]
