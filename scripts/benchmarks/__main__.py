"""Time each stage beside its peers, check that they agree, and print a Markdown table.

    python scripts/benchmarks [GROUP | GROUP.PART]... [--device DEVICE] [--quick]

Needs the `bench` extra. With GPUSHAPE_DATA set, the rows on public data are added.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

import torch
from harness import Setup

GROUPS = [
    "jobs",
    "geometry",
    "matching",
    "interfaces",
    "training",
    "indexing",
    "searching",
    "pieces",
    "readers",
    "auditing",
    "grouping",
    "measures",
]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
parser.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")
options = parser.parse_args()

data = os.environ.get("GPUSHAPE_DATA")
setup = Setup(torch.device(options.device), Path(data) if data else None, options.quick)
hardware = torch.cuda.get_device_name(setup.device) if setup.device.type == "cuda" else "CPU"
print(f"{hardware}, {setup.cores} cores, torch {torch.__version__}\n")
print("| Measure | gpushape | Peer | Ratio | Agree | Peak memory |\n" + "| --- " * 6 + "|")
disagreements = 0
for request in options.groups or GROUPS:
    group, _, wanted = request.partition(".")
    for part in import_module(group).PARTS:
        if wanted in ("", part.__name__):
            for row in part(setup):
                print(row, flush=True)
                disagreements += row.agrees is False
raise SystemExit(f"{disagreements} rows disagree with their peer" if disagreements else 0)
