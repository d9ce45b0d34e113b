"""Runs resvg in processes of its own, since a vast pattern or deep nesting makes it abort.

This file is also their script, so it imports nothing but the standard library.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections import defaultdict
from typing import Any

MAX_SECONDS = 60
MAX_BYTES = 2 << 30

_idle: dict[int, list[Any]] = defaultdict(list)  # by process id, as forks must not share pipes


def render(text: str, **settings: Any) -> bytes:
    """A PNG file's bytes. Raises ValueError if resvg refuses the drawing, or dies of it."""
    idle = _idle[os.getpid()]
    try:
        process = idle.pop()
    except IndexError:
        pipes: Any = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        process = subprocess.Popen([sys.executable, "-P", __file__], **pipes)
    try:
        pickle.dump((text, settings), process.stdin)
        process.stdin.flush()
        result = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        process.communicate()
        limits = f"{MAX_SECONDS} seconds and {MAX_BYTES >> 30} GiB"
        raise ValueError(f"resvg failed, or needed more than {limits}") from None
    idle.append(process)
    if isinstance(result, str):
        raise ValueError(result)
    return result


@atexit.register
def _dismiss() -> None:
    for process in _idle.pop(os.getpid(), ()):
        process.kill()  # a fork may hold its input open, so closing that would not end it
        process.communicate()


def _serve() -> None:
    """Until the process that started it ends, and with it the input."""
    import resvg_py

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        text, settings = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
        try:
            result: bytes | str = bytes(resvg_py.svg_to_bytes(text, **settings))
        except ValueError as error:
            result = str(error)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
