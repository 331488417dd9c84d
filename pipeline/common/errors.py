"""Errors that a user can cause, and how a command reports them."""

import difflib
import errno
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

STOPPED = "Stopped. The same command takes the work up again."


class UserError(Exception):
    """Its message names the file and line, or the key, and the way out."""


class Diverged(UserError):
    """A loss is not finite. In a search that fails one trial, and not the stage."""


def nearest(word: object, valid: Iterable[str]) -> str:
    """A sentence that names the closest valid word."""
    words = sorted(valid)
    if not words:
        return "There is none to choose from."
    best = difflib.get_close_matches(str(word).lower()[:200], words, n=1, cutoff=0)[0]
    return f"The nearest is '{best}' (of: {', '.join(words[:80])}{', ...' * (len(words) > 80)})."


def require(condition: object, key: str, problem: str) -> None:
    if not condition:
        raise UserError(f"{key} {problem}")


def one_of(value: str, valid: Collection[str], key: str, what: str) -> None:
    if value not in valid:
        stated = f"is '{value}', which is not {what}" if value else f"is missing; it names {what}"
        raise UserError(f"{key} {stated}. {nearest(value, valid)}")


def in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        cause = os.strerror(error.errno) + (f": {error.filename}" if error.filename else "")
        return f"the disk is full ({cause}). Make room, and the same command takes the work up again."
    return str(error)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with one message and no traceback."""
    try:
        yield
    except (UserError, OSError) as error:  # the system names the file and the cause
        print(f"error: {in_words(error)}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        raise SystemExit(130) from None
