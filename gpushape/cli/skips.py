"""Tells of the inputs that gave no shape, without drowning the results."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpushape.cli.output import counted, say
from gpushape.errors import InputError

if TYPE_CHECKING:
    from gpushape.io import Skipped

_NAMED = 3  # inputs of each reason
_MOST = 12  # reasons, or suffixes
_PARTICULARS = re.compile(r"""\d[\d,.]*|(?<!\w)'[^']*'|"[^"]*\"""")


@dataclass(frozen=True)
class Skipping:
    strict: bool = field(default=False, metadata={"help": "Exit with 1 if any input was skipped."})
    list_skipped: bool = field(
        default=False, metadata={"help": "Name every skipped input, however many share a reason."}
    )

    @contextmanager
    def reported(self) -> Iterator[Callable[[Iterable["Skipped"]], None]]:
        """Yields a function that names the first few of each reason. The rest are counted."""
        seen: Counter[str] = Counter()
        shown: dict[str, str] = {}  # for each kind of reason, the first that was given

        def report(skipped: Iterable["Skipped"]) -> None:
            for id_, reason in skipped:
                kind = _PARTICULARS.sub("", reason)
                if len(shown) < _MOST:
                    shown.setdefault(kind, reason)
                seen[kind := kind if kind in shown else ""] += 1
                if self.list_skipped or (kind in shown and seen[kind] <= _NAMED):
                    say(f"skipped {id_}: {reason}")

        yield report
        lines = [
            f"skipped {seen[kind] - _NAMED:,} more for a reason like: {reason}"
            for kind, reason in shown.items()
            if seen[kind] > _NAMED
        ]
        lines += [f"skipped {seen['']:,} more for other reasons"] * bool(seen[""])
        if lines and not self.list_skipped:
            for line in (*lines, f"--list-skipped names all {seen.total():,}."):
                say(line)

    def enforce(self, skipped: Sequence["Skipped"]) -> None:
        if self.strict and skipped:
            raise InputError(f"--strict: skipped {counted(len(skipped), 'input')}")


DEFAULT_SKIPPING = Skipping()


def report_passed_over(suffixes: Mapping[str, int]) -> None:
    if counts := Counter(suffixes).most_common():
        parts = [f"{n:,} {suffix or 'without a suffix'}" for suffix, n in counts]
        rest = f", and {counted(len(parts) - _MOST, 'other kind')}" * (len(parts) > _MOST)
        total = counted(sum(suffixes.values()), "file")
        say(f"Passed over {total} in no known format: {', '.join(parts[:_MOST])}{rest}.")
