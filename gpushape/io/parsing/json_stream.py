"""Walks a JSON file of any size, one record at a time."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import IO, Any, NamedTuple

from gpushape.errors import InputError
from gpushape.io.limits import MAX_RECORD_BYTES, MAX_RECORD_LISTS, check_limit
from gpushape.io.parsing.garbage import collection_paused

_BLOCK = 1 << 20
_LONGEST_WORD = 32  # a number or an escape that the buffer cuts off ends within this of its end
_SPACE = re.compile(r"[ \t\n\r\x1e]*")  # RFC 7464 begins each record of a sequence with 0x1E
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")
_RUN = 64  # records that are parsed in one go
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes NaN


class Record(NamedTuple):
    array: str | None  # the name of the array that holds it; "" if the file is a bare array
    value: Any
    size: int  # in characters
    start: int = 0  # where its text lies, in characters
    stop: int = 0


def json_records(text: IO[str], arrays: Collection[str]) -> Iterator[Record]:
    """The elements of a top-level array, or those of a top-level object's `arrays`.

    The object itself follows them, with those arrays empty. A file may hold several top-level
    values, as JSON Lines does.
    """
    cursor = _Cursor(text)
    while opening := cursor.peek():
        if opening == "[":
            yield from _elements(cursor, "")
            continue
        members: dict[str, Any] = {}
        size, start = 0, cursor.place
        for _ in cursor.each("{", "}"):
            if cursor.peek() != '"':
                raise cursor.fault("Expecting a name in double quotes")
            name, _ = cursor.value()
            cursor.take(":")
            if name in arrays and cursor.peek() == "[":
                members[name] = []
                yield from _elements(cursor, name)
            else:
                members[name], length = cursor.value()
                check_limit(size := size + length, MAX_RECORD_BYTES, "bytes in one record")
        yield Record(None, members, size, start, cursor.place)


def texts_at(text: IO[str], spans: Iterable[tuple[int, int]]) -> Iterator[str]:
    """The texts of some records, by the `start` and `stop` that an earlier walk found."""
    at = 0
    for start, stop in spans:
        while at < start:
            text.read(step := min(start - at, _BLOCK))
            at += step
        yield text.read((at := stop) - start)


def json_lines(file: IO[bytes]) -> Iterator[Record]:
    """Each line by itself. A line that is no JSON object gives its fault as the value."""
    for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_BYTES + 1), b""), 1):
        check_limit(len(line), MAX_RECORD_BYTES, "bytes in one record")
        if line := line.strip(b" \t\r\n\x1e"):
            try:
                value = parsed(line.decode("utf-8-sig"))
            except (InputError, UnicodeDecodeError):
                value = None
            fault = InputError(f"line {number:,} is not a JSON object in UTF-8")
            yield Record(None, value if isinstance(value, dict) else fault, len(line))


def parsed(text: str) -> Any:
    """A whole text's value."""
    _check_lists(text)
    try:
        with collection_paused():
            return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None


def _check_lists(text: str, start: int = 0) -> None:
    """Parsed, `[0,0],` takes fifteen times its length."""
    if len(text) - start > MAX_RECORD_LISTS:
        lists = text.count("[", start) + text.count("{", start)
        check_limit(lists, MAX_RECORD_LISTS, "lists and objects in one record")


def _elements(cursor: "_Cursor", array: str) -> Iterator[Record]:
    for _ in cursor.each("[", "]"):
        yield from cursor.all_but_last(array)
        value, size = cursor.value()
        yield Record(array, value, size, cursor.place - size, cursor.place)


class _Cursor:
    def __init__(self, text: IO[str]) -> None:
        self._text, self._buffer, self._at, self._line = text, "", 0, 1
        self._passed = 0  # characters before the buffer

    @property
    def place(self) -> int:
        return self._passed + self._at

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._refill():
                return self._buffer[self._at : self._at + 1]

    def take(self, choices: str) -> str:
        if not (found := self.peek()) or found not in choices:
            raise self.fault(f"Expecting {' or '.join(map(repr, choices))}")
        self._at += 1
        return found

    def each(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each element of an array or object, which the caller must then consume."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take(f",{closing}") == ",":
            yield

    def value(self) -> tuple[Any, int]:
        """The next value, and its length."""
        self.peek()
        while True:
            edge = len(self._buffer) - _LONGEST_WORD
            try:
                with collection_paused():
                    value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.pos > edge or error.msg.startswith("Unterminated")
                if not (cut_off and self._refill()):
                    raise self.fault(error.msg.removesuffix(" at"), error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self.fault(str(error)) from None
            else:
                if end <= edge or not self._refill():
                    length, self._at = end - self._at, end
                    return value, length

    def all_but_last(self, array: str) -> Iterator[Record]:
        """A quick way through those elements of an array whose comma is in the buffer."""
        self.peek()
        for length in chain([1], repeat(_RUN)):  # the first may be all that is wanted
            records, buffer, at, passed = [], self._buffer, self._at, self._passed
            with collection_paused(), suppress(ValueError, RecursionError):  # `value` will say why
                for _ in range(length):
                    value, end = _DECODER.raw_decode(buffer, at)
                    if not (comma := _COMMA.match(buffer, end)):
                        break
                    records.append(Record(array, value, end - at, passed + at, passed + end))
                    at = comma.end()
            self._at = at
            yield from records
            if len(records) < length:
                return

    def fault(self, message: str, position: int | None = None) -> InputError:
        line = self._line + self._buffer.count("\n", 0, position or self._at)
        return InputError(f"it is not valid JSON: {message} in line {line:,}")

    def _refill(self) -> bool:
        """Doubles what is unread, so that a long value is parsed only a few times."""
        unread = len(self._buffer) - self._at
        check_limit(unread, MAX_RECORD_BYTES, "bytes in one record")
        _check_lists(self._buffer, self._at)
        if more := self._text.read(max(min(unread, MAX_RECORD_BYTES - unread), _BLOCK)):
            if "\n" in self._buffer:  # many files have none, and counting is far slower
                self._line += self._buffer.count("\n", 0, self._at)
            self._passed += self._at
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
