"""Errors that a user can cause, and how a command reports them."""

import difflib
import errno
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

STOPPED = "Stopped. The same command takes the work up again."
MAX_LISTED_CHOICES = 80
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """An error that the user can mend. Its message names the file and line, or the key, and says what to do."""


class Diverged(UserError):
    """The loss is no longer finite. This ends one seed of a row, or one trial of a search, and the others go on."""


def nearest(word: object, valid: Iterable[str]) -> str:
    """Return a sentence that names the valid word closest to `word`, and lists the valid words."""
    choices = sorted(valid)
    if not choices:
        return "There is none to choose from."
    closest = difflib.get_close_matches(str(word).lower()[:200], choices, n=1, cutoff=0)[0]
    listed = ", ".join(choices[:MAX_LISTED_CHOICES])
    if len(choices) > MAX_LISTED_CHOICES:
        listed += ", ..."
    return f"The nearest is '{closest}' (of: {listed})."


def require(condition: object, key: str, problem: str) -> None:
    """Raise a `UserError` that reads "<key> <problem>", unless the condition is true."""
    if not condition:
        raise UserError(f"{key} {problem}")


def one_of(value: str, valid: Collection[str], key: str, what: str) -> None:
    """Raise a `UserError` unless `value` is valid. `what` says what the key should name, as in "a source"."""
    if value not in valid:
        problem = f"is '{value}', which is not {what}" if value else f"is missing; it names {what}"
        raise UserError(f"{key} {problem}. {nearest(value, valid)}")


def error_message(error: Exception) -> str:
    """Return an error's message. If the disk is full, the message also says how to go on."""
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        cause = os.strerror(error.errno)
        if error.filename:
            cause += f": {error.filename}"
        return f"the disk is full ({cause}). Make room, and the same command takes the work up again."
    return str(error)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with one message and no traceback after a user's error, a system error or Ctrl-C."""
    try:
        yield
    except (UserError, OSError) as error:  # An OSError's own message names the file and the cause.
        print(f"error: {error_message(error)}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        raise SystemExit(130) from None
