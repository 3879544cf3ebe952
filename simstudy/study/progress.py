"""One line of progress, the same in a terminal, a notebook and a log."""

import sys
import time


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    def __init__(self, total: int, done: int, quiet: bool) -> None:
        self.total, self.done, self.failed, self.quiet = total, done, 0, quiet
        self.note = ""
        self._live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shown = -1e9 if self._live else time.monotonic()
        #: When the first cell of this run came back, and how many were finished then: start-up is no guide to the rest.
        self._first: tuple[float, int] | None = None

    def add(self, failed: bool) -> None:
        self.failed += failed
        self.done += not failed
        self._first = self._first or (time.monotonic(), self.done + self.failed)
        self.show()

    def show(self, last: bool = False) -> None:
        now, finished = time.monotonic(), self.done + self.failed
        if self.quiet or (now - self._shown < (0.1 if self._live else 30) and not last):
            return
        self._shown, left = now, "time left unknown"
        if self._first and finished > self._first[1]:
            left = f"{duration((now - self._first[0]) / (finished - self._first[1]) * (self.total - finished))} left"
        bar = "#" * (20 * finished // max(self.total, 1))
        line = f"[{bar:<20}] {self.done:,}/{self.total:,} cells done, {self.failed:,} failed, {self.note or left}"
        print(
            f"\r{line:<79}" if self._live else line,
            end="" if self._live and not last else "\n",
            file=sys.stderr,
            flush=True,
        )
