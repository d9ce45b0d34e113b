"""Run by torchrun: builds in many small commits, and kills rank 1 on the way."""

import os
import signal
import sys

from gpushape.index import ShapeIndex, join
from gpushape.index.writing import ingest

folder, path = sys.argv[1:]
ingest.COMMIT_ROWS = ingest._CHUNK_ENTRIES = 2
ingest._CHUNKS_A_ROUND = 1
encode = ingest.Encoder.encode


def fatal(encoder, entries, device):
    entries = list(entries)
    if os.environ["RANK"] == "1" and entries[0].name >= "0012.png":
        os.kill(os.getpid(), signal.SIGKILL)
    return encode(encoder, entries, device)


ingest.Encoder.encode = fatal
with join("cpu") as team:
    if team.leads:
        ShapeIndex(path, team=team).add(folder)
