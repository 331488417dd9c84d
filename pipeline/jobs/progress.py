"""Report on single jobs: a line when one ends, and its progress unless the bar of the whole run is shown."""

import io
import sys
import time

from tqdm import tqdm

from pipeline.jobs.display import bar_is_shown
from pipeline.jobs.store import Job, ProgressUpdate

LINE_SECONDS = 20  # The time between two lines about one job, without a terminal.
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n}/{total} [{remaining} left{postfix}]"
LINE_FORMAT = "{desc}: {n}/{total} [{remaining} left{postfix}]"


class Progress:
    """An observer that reports on stderr. Of the stage's `jobs` jobs, `to_do` are not finished yet."""

    def __init__(self, title: str, jobs: int, to_do: int) -> None:
        self.is_terminal = sys.stderr.isatty()
        self.bars: dict[Job, tqdm] = {}
        self.last_printed_at: dict[Job, float] = {}
        self.done = 0
        self.to_do = to_do
        tqdm.write(f"{title}: {to_do} of {jobs} to do", sys.stderr)

    def updated(self, job: Job, update: ProgressUpdate) -> None:
        if update.note:
            tqdm.write(f"{job.label} {update.note}", sys.stderr)
        if bar_is_shown.is_set() and self.is_terminal:
            return
        if job not in self.bars:
            self.bars[job] = tqdm(
                desc=job.label,
                total=update.steps,
                initial=update.step,
                leave=False,
                bar_format=BAR_FORMAT if self.is_terminal else LINE_FORMAT,
                # Without a terminal, tqdm's own output is discarded, and the bar only formats the lines below.
                file=sys.stderr if self.is_terminal else io.StringIO(),
            )
            self.last_printed_at[job] = time.monotonic()
        bar = self.bars[job]
        bar.total = update.steps
        if "loss" in update.metrics:
            postfix = f"loss {update.metrics['loss']:.3f}, {update.tokens_per_second:,.0f} tokens/s"
            bar.set_postfix_str(postfix, refresh=False)
        bar.update(update.step - bar.n)
        if not self.is_terminal and time.monotonic() - self.last_printed_at[job] >= LINE_SECONDS:
            print(bar, file=sys.stderr, flush=True)
            self.last_printed_at[job] = time.monotonic()

    def finished(self, job: Job) -> None:
        if job in self.bars:
            self.bars.pop(job).close()
        self.done += 1
        tqdm.write(f"[{self.done}/{self.to_do}] {job.label}", sys.stderr)
