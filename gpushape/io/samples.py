"""WebDataset's samples: the files of a tar whose names agree up to the first dot.

`0001.json`, `0001.cls` and `0001.txt` describe `0001.png`, unless they hold shapes themselves.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.items import Skipped
from gpushape.io.names import MASK_NAME, suffix_of
from gpushape.io.readers import BY_SUFFIX, PICTURES

_DESCRIBED = {*PICTURES, "npy", "npz", "svg"}
_NUMBER = re.compile(r"[-+.]{0,2}\d[-+.\deE]*")
_LARGEST_SIDECAR = 1 << 20


def with_sidecars(members: Iterable[Entry | Skipped]) -> Iterator[Entry | Skipped]:
    """Takes the sidecars out of sorted members, and gives their content to what they describe."""
    sample: list[Entry] = []
    try:
        for member in members:
            if isinstance(member, Skipped):
                yield member
                continue
            if sample and _split(member)[0] != _split(sample[0])[0]:
                yield from _described(sample)
                sample = []
            sample.append(member)
    except FILE_FAULTS:  # what came before the damage is still read
        yield from _described(sample)
        raise
    yield from _described(sample)


def _described(sample: list[Entry]) -> Iterator[Entry | Skipped]:
    subjects = {file.name: file for file in sample if suffix_of(file.name) in _DESCRIBED}
    masks = {name for name, file in subjects.items() if MASK_NAME.search(_split(file)[1])}
    sidecars = {file.name: _fields(file) if subjects else None for file in sample}
    fields = {name: value for found in sidecars.values() for name, value in (found or {}).items()}
    for file in sample:
        if file.name not in subjects:
            yield from [file] * (sidecars[file.name] is None)
        elif masks and file.name not in masks:
            yield Skipped(file.name, "a photo whose shapes are read from its sample's mask instead")
        else:
            yield file._replace(fields=fields)


def _fields(file: Entry) -> dict[str, Any] | None:
    """What a sidecar says, or None if the file is none. A damaged one is left for its reader."""
    suffix, kind = suffix_of(file.name), _split(file)[1]
    if suffix not in ("json", "cls", "txt") or file.size > _LARGEST_SIDECAR:
        return None
    try:
        if suffix == "json":
            opened = Opened(*file)
            if any(reader.recognises(opened) for reader in BY_SUFFIX[suffix]):
                return None
            return opened.json if isinstance(opened.json, dict) else {kind: opened.json}
        text = file.text().strip()
    except FILE_FAULTS:
        return None
    if suffix == "cls":
        return {kind: int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text}
    words = re.split(r"[\s,;]+", text[:4096])
    numbers = sum(_NUMBER.fullmatch(word) is not None for word in words)
    return None if numbers >= max(5, len(words) / 2) else {kind: text}  # points, or YOLO labels


def _split(file: Entry) -> tuple[str, str]:
    """The sample's key, and what follows its dot."""
    folder, _, name = file.name.rpartition("/")
    stem, _, kind = name.partition(".")
    return f"{folder}/{stem}", kind
