"""One progress bar for a whole run, with the time that is left. Without a terminal, a line at intervals."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from pipeline.jobs.status import current_status

LINE_SECONDS = 30  # between lines, where there is no terminal

bar_is_shown = threading.Event()  # while it is, single jobs get no bars of their own


@contextmanager
def progress_display(terminal: TextIO) -> Iterator[None]:
    ending = threading.Event()
    thread = threading.Thread(target=_draw if terminal.isatty() else _print, args=[terminal, ending], daemon=True)
    if terminal.isatty():
        bar_is_shown.set()
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
        bar_is_shown.clear()


def _draw(terminal: TextIO, ending: threading.Event) -> None:
    layout = "{percentage:3.0f}%|{bar}| {desc}"
    with tqdm(total=1, desc="starting", leave=False, file=terminal, bar_format=layout, dynamic_ncols=True) as bar:
        while not ending.is_set():
            if status := current_status():
                bar.n = status.seconds_gone / max(1, status.seconds_gone + status.seconds_left)
                bar.set_description_str(status.in_words())
            ending.wait(1)


def _print(terminal: TextIO, ending: threading.Event) -> None:
    while not ending.wait(LINE_SECONDS):
        if status := current_status():
            print(status.in_words(), file=terminal, flush=True)
