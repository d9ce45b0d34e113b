"""WebDataset's samples: the files of a tar that share a stem.

`0001.json`, `0001.cls` and `0001.txt` describe `0001.png`, unless they hold shapes themselves.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.items import Skipped
from gpushape.io.names import MASK_NAME, suffix_of
from gpushape.io.readers import BY_SUFFIX, PICTURES

_DESCRIBED = {*PICTURES, "npy", "npz", "svg"}
_NUMBER = re.compile(r"[-+.]{0,2}\d[-+.\deE]*")
_PHOTO_ROLES = ("", ".image", ".img", ".input", ".photo", ".rgb")
_LARGEST_SIDECAR = 1 << 20


def with_sidecars(members: Iterable[Entry | Skipped]) -> Iterator[Entry | Skipped]:
    """Takes the sidecars out of sorted members, and gives their content to what they describe."""
    for _, group in groupby(members, _start):
        found = list(group)
        yield from (member for member in found if isinstance(member, Skipped))
        yield from _described([member for member in found if isinstance(member, Entry)])


def _described(files: list[Entry]) -> Iterator[Entry | Skipped]:
    """Names with more dots may start alike and yet be many samples, such as `leaf.1.png`."""
    if len(files) == 1:  # nothing describes it
        yield files[0]
        return
    subjects = {file.name: _split(file) for file in files if suffix_of(file.name) in _DESCRIBED}
    stems = {stem for key, role in subjects.values() for stem in (key, key + role)}
    masked = {key for key, role in subjects.values() if MASK_NAME.search(role)}
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    others = []
    for file in files:
        key, role = _split(file)
        stem = key + role if key + role in stems else key
        if stem in stems and (found := _fields(file, file.name[len(stem) + 1 :])) is not None:
            fields[stem] |= found
        else:
            others.append(file)
    for file in others:
        key, role = _split(file)
        beside_png = suffix_of(file.name) in ("jpg", "jpeg") and f"{key}.png" in subjects
        if file.name not in subjects:
            yield file
        elif role.lower() in _PHOTO_ROLES and (key in masked or beside_png):
            yield Skipped(file.name, "a photo whose shapes are read from its sample's mask instead")
        else:
            yield file._replace(fields=fields[key] | fields[key + role])


def _fields(file: Entry, kind: str) -> dict[str, Any] | None:
    """What a sidecar says, or None if the file is none. A damaged one is left for its reader."""
    suffix = suffix_of(file.name)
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


def _start(member: Entry | Skipped) -> tuple[str, str] | None:
    if isinstance(member, Skipped):
        return None
    folder, _, name = member.name.rpartition("/")
    return folder, name.partition(".")[0]


def _split(file: Entry) -> tuple[str, str]:
    """`1.mask.png` has the key `1` and the role `.mask`."""
    stem = file.name.rpartition(".")[0]
    key, dot, role = stem.rpartition(".")
    is_role = role.replace("_", "").isalpha() or MASK_NAME.match(role)  # such as `mask_2`
    return (key, dot + role) if dot and is_role else (stem, "")
