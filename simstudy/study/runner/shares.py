"""Which worker does which cells next."""

from collections import deque
from itertools import groupby

from simstudy.results.design import Cell

#: Cheap cells travel together, in tasks of about this many seconds.
TASK_SECONDS = 0.25


class Shares:
    """Each worker takes a whole replicate, whose cells share the most stages. One that finds none left takes the far
    half of the longest share, so that a single replicate keeps every worker busy too."""

    def __init__(self, cells: list[Cell]) -> None:
        self._free = deque(deque(share) for _, share in groupby(cells, lambda cell: cell.replicate))
        self._held: dict[str, deque[Cell]] = {}
        self._seconds: dict[str, float] = {}
        #: Cells that were in a task when its worker died. They go alone from then on, so that blame is clear.
        self.suspects: set[Cell] = set()

    def next_task(self, worker: str) -> list[Cell]:
        share = self._held.setdefault(worker, deque())
        if not share and self._free:
            share.extend(self._free.popleft())
        elif not share:
            longest = max(self._held.values(), key=len)
            share.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        task, expected = list[Cell](), 0.0
        while share:
            alone = share[0] in self.suspects
            expected += TASK_SECONDS if alone else self._seconds.get(share[0].model, TASK_SECONDS)
            if task and expected > TASK_SECONDS:
                break
            task.append(share.popleft())
        return task

    def timed(self, cell: Cell, seconds: float) -> None:
        self._seconds[cell.model] = max(1e-3, (self._seconds.get(cell.model, seconds) + seconds) / 2)

    def give_back(self, worker: str, cells: list[Cell]) -> None:
        self._held[worker].extendleft(reversed(cells))

    def release(self, worker: str) -> None:
        if share := self._held.pop(worker, None):
            self._free.appendleft(share)
