from simstudy.results.design import Cell
from simstudy.study.runner.shares import Shares


def test_every_cell_goes_out_once_and_one_replicate_feeds_every_worker():
    cells = [Cell(0, 0, fold, "", model) for fold in range(10) for model in ("slow", "quick")]
    shares = Shares(cells)
    shares.timed(cells[0], 60)
    shares.timed(cells[1], 0.01)
    tasks = [shares.next_task(worker) for _ in range(6) for worker in "abcd"]
    assert all(tasks[:12])
    assert sorted(cell for task in tasks for cell in task) == sorted(cells)
    assert all(len(task) == 1 for task in tasks if any(cell.model == "slow" for cell in task))


def test_quick_cells_travel_together_unless_suspected():
    cells = [Cell(point, 0, "", "", "quick") for point in range(100)]
    shares = Shares(cells)
    shares.timed(cells[0], 0.01)
    task = shares.next_task("a")
    assert len(task) > 10
    shares.suspects.update(task)
    shares.give_back("a", task)
    shares.release("a")
    assert shares.next_task("b") == cells[:1]
