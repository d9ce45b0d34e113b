"""Print the papers' figures beside ours, as Markdown, and draw the first paper's plots.

    GPUSHAPE_DATA=DIR python scripts/reproduce [PART]... [--figures DIR]

DIR holds the sets that docs/results.md names. `methods` needs the `bench` extra.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

import torch
from sets import Sets

import gpushape

PARTS = [
    "angular",
    "morphology",
    "methods",
    "whole",
    "sizes",
    "training",
    "pieces",
    "scoreboard",
    "audit",
    "grouping",
    "agreement",
]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*", choices=[*PARTS, []])
parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
parser.add_argument("--figures", type=Path, default=Path("docs/images"))
options = parser.parse_args()
if "GPUSHAPE_DATA" not in os.environ:
    parser.error("set GPUSHAPE_DATA to the folder of data sets")

sets = Sets(Path(os.environ["GPUSHAPE_DATA"]), torch.device(options.device), options.figures)
with gpushape.kernels("always"):
    for part in options.parts or PARTS:
        import_module(part).run(sets)
