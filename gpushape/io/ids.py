"""Ids for the records of a file."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpushape.errors import InputError
from gpushape.io.limits import MAX_IDS, check_limit


def record_ids(
    name: str, keys: Sequence[Any], id_field: str | None = None, mark: str = "#"
) -> Iterable[str]:
    """Ids for a file's records: by their keys if those tell them apart, else by position.

    Where the user chose an `id_field`, `keys` are its values, and they must serve.
    """
    return (f"{name}{mark}{key}" for key in (keys if are_ids(keys, id_field) else range(len(keys))))


def are_ids(keys: Iterable[Any], id_field: str | None = None) -> bool:
    """Whether each record has a key of its own. If not, a chosen `id_field` is an error."""
    seen: set[str] = set()
    for number, key in enumerate(keys):
        if key is None or key == "" or key != key:
            fault = f"record {number} has no such field, or no value in it"
        elif not isinstance(key, str | int | float) or not str(key).isprintable():
            fault = f"the value in record {number} is neither a number nor one line of text"
        elif str(key) in seen:
            fault = f"several records have the value {key!r}"
        else:
            seen.add(str(key))
            check_limit(len(seen), MAX_IDS, "records with ids")
            continue
        if id_field is None:
            return False
        raise InputError(f"--id-field {id_field} gives no ids: {fault}")
    return True
