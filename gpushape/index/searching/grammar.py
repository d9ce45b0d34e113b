"""Reads a filter, given as text or as a dict, into a tree of tests.

filter = all {"or" all}          all = term {"and" term}
term = "not" term | "(" filter ")" | field sign value | field ["not"] "in" "(" value,... ")"
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

from gpushape.errors import InputError

Where = Mapping[str, Any] | str | Sequence[str]
Value = tuple[Any, ...]  # what it may stand for: an unquoted 7 is both a number and a text

ORDERINGS = ("<", "<=", ">", ">=")
_SIGNS = ("=", "==", "!=", *ORDERINGS)
_WORD = r"[^\s<>=!()\[\],;&|'\"`‘’“”]+"
_QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_TOKEN = re.compile(rf"{_WORD}|{_QUOTED}|[<>=!]+|\S")
_NUMBER = re.compile(r"[-+]?(\d{1,400}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None}
_DEEPEST = 100


class Test(NamedTuple):
    field: str
    operator: str  # an ordering, or "=", which holds for any of the values
    values: tuple[Value, ...]


class Logic(NamedTuple):
    word: Literal["and", "or", "not"]
    terms: tuple["Test | Logic", ...]


def parse(where: Where | None) -> Logic | None:
    if isinstance(where, Mapping):
        terms = tuple(_from_mapping(where))
    else:
        texts = [where] if isinstance(where, str) else where or ()
        terms = tuple(_Parser(text).whole() for text in texts)
    return Logic("and", terms) if terms else None


def as_number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def is_padded(text: str) -> bool:
    """Leading zeros make a code such as 007, which equals no other spelling."""
    return text[:1] == "0" and text[1:2].isdecimal()


def _test(field: str, sign: str, values: Sequence[Value]) -> Test | Logic:
    test = Test(field, sign if sign in ORDERINGS else "=", tuple(values))
    return Logic("not", (test,)) if sign == "!=" else test


def _from_mapping(where: Mapping[str, Any]) -> Iterator[Test | Logic]:
    for field, test in where.items():
        for sign, value in test.items() if isinstance(test, Mapping) and test else [("=", test)]:
            value = _plain(value)
            several = isinstance(value, list | tuple | set | frozenset | range)
            values = list(map(_plain, value)) if several else [value]
            usable = all(
                not math.isnan(v) if isinstance(v, float) else isinstance(v, str | int | None)
                for v in values
            )
            ordered = sign in ORDERINGS
            if not usable or sign not in _SIGNS or (ordered and (several or value is None)):
                raise InputError(
                    f"cannot filter by {field!r} with {test!r}; give a value, a list of values, "
                    f"or a dict whose keys are among {', '.join(_SIGNS)}"
                )
            yield _test(str(field), sign, [(v,) for v in values])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


class _Parser:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"a filter is a text, a list of texts or a dict, not {text!r}")
        self._text = text
        self._rest = ["", *reversed(_TOKEN.findall(text))]  # the next token is the last

    def whole(self) -> Logic:
        tree = self._any(0)
        if self._rest[-1]:
            self._fail("and, or or the end (put a value with spaces or signs in quotes)")
        return tree

    def _any(self, depth: int) -> Logic:
        choices = [[self._term(depth)]]
        while word := self._take("and", "or"):
            if word == "or":
                choices.append([])
            choices[-1].append(self._term(depth))
        return Logic("or", tuple(Logic("and", tuple(terms)) for terms in choices))

    def _term(self, depth: int) -> Test | Logic:
        if depth > _DEEPEST:
            raise InputError(f"a filter may nest up to {_DEEPEST} levels")
        if self._take("not"):
            return Logic("not", (self._term(depth + 1),))
        if self._take("("):
            inner = self._any(depth + 1)
            self._expect(")")
            return inner
        field, _ = self._name("a field")
        if self._take("not"):
            self._expect("in")
            return _test(field, "!=", self._list())
        sign = self._expect(*_SIGNS, "in")
        return _test(field, sign, self._list() if sign == "in" else [self._value(sign)])

    def _list(self) -> list[Value]:
        closing = ")" if self._expect("(", "[") == "(" else "]"
        values = [self._value("=")]
        while self._expect(",", closing) == ",":
            values.append(self._value("="))
        return values

    def _value(self, sign: str) -> Value:
        text, quoted = self._name("a value")
        number = None if quoted else as_number(text)
        if sign in ORDERINGS:
            return (text if number is None else number,)
        if not quoted and text.lower() in _CONSTANTS:
            return _CONSTANTS[text.lower()], text
        return (text,) if number is None or is_padded(text) else (number, text)

    def _name(self, what: str) -> tuple[str, bool]:
        if re.fullmatch(_WORD, token := self._rest[-1]):
            return self._rest.pop(), False
        if not re.fullmatch(_QUOTED, token):
            self._fail(what)
        return self._rest.pop()[1:-1].replace(2 * token[0], token[0]), True

    def _take(self, *words: str) -> str | None:
        return self._rest.pop().lower() if self._rest[-1].lower() in words else None

    def _expect(self, *words: str) -> str:
        return self._take(*words) or self._fail(
            " ".join(("one of", *words)) if words[1:] else words[0]
        )

    def _fail(self, wanted: str) -> NoReturn:
        found = repr(self._rest[-1]) if self._rest[-1] else "the end"
        raise InputError(f"cannot read the filter {self._text!r}: found {found}, expected {wanted}")
