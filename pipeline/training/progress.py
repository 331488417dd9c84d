"""A progress bar for each job at work; where there is no terminal, a line now and then."""

import io
import sys
import time

from tqdm import tqdm

from pipeline.training.jobs import Job, Update

LINE_SECONDS = 20
BAR = "{desc}: {percentage:3.0f}%|{bar}| {n}/{total} [{remaining} left{postfix}]"
LINE = "{desc}: {n}/{total} [{remaining} left{postfix}]"


class Progress:
    def __init__(self, title: str, jobs: int, to_do: int) -> None:
        self.terminal = sys.stderr.isatty()
        self.bars: dict[Job, tqdm] = {}
        self.printed: dict[Job, float] = {}
        self.done, self.to_do = 0, to_do
        tqdm.write(f"{title}: {to_do} of {jobs} to do", sys.stderr)

    def updated(self, job: Job, update: Update) -> None:
        if update.note:
            tqdm.write(f"{job.label} {update.note}", sys.stderr)
        if job not in self.bars:
            self.bars[job] = tqdm(
                desc=job.label,
                total=update.steps,
                initial=update.step,
                leave=False,
                bar_format=BAR if self.terminal else LINE,
                file=sys.stderr if self.terminal else io.StringIO(),  # then only its text is used
            )
            self.printed[job] = time.monotonic()
        bar = self.bars[job]
        if "loss" in update.metrics:
            bar.set_postfix_str(f"loss {update.metrics['loss']:.3f}, {update.tokens_per_second:,.0f} tokens/s", False)
        bar.update(update.step - bar.n)
        if not self.terminal and time.monotonic() - self.printed[job] >= LINE_SECONDS:
            print(bar, file=sys.stderr, flush=True)
            self.printed[job] = time.monotonic()

    def finished(self, job: Job) -> None:
        if job in self.bars:
            self.bars.pop(job).close()
        self.done += 1
        tqdm.write(f"[{self.done}/{self.to_do}] {job.label}", sys.stderr)
