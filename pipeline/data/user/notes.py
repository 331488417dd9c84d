"""What a reader skipped or inferred in a user's files, so that nothing happens silently."""

import sys
from collections import Counter


class Notes:
    """Counts of what a reader skipped or inferred, each under a phrase that is shown to the user."""

    def __init__(self) -> None:
        self.encodings: set[str] = set()  # The encodings of the text files that were read.
        self.text_columns: list[str] = []  # The columns from which a corpus's documents were read.
        self._counts: Counter[str] = Counter()
        self._routine: set[str] = set()

    def add(self, note: str, count: int = 1, *, routine: bool = False) -> None:
        """Count `count` more cases of `note`.

        A `routine` note is about the layout of a file, such as its blank rows, and has no bearing on a score.
        """
        self._counts[note] += count
        if routine:
            self._routine.add(note)

    def counts(self) -> dict[str, int]:
        """Return every note that occurred, with its count."""
        return {note: count for note, count in self._counts.items() if count > 0}

    def counts_without_routine(self) -> dict[str, int]:
        """Return the notes that bear on a score, which a report prints beside it."""
        return {note: count for note, count in self.counts().items() if note not in self._routine}

    def print(self, subject: str) -> None:
        """Print every note to standard error, after the name of the corpus or task."""
        for note, count in self.counts().items():
            print(f"{subject}: {note}: {count:,}", file=sys.stderr)
