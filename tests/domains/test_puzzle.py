from itertools import permutations

import numpy as np
import pytest

from domains.puzzle import CELLS, Puzzle


def test_a_valid_slide_swaps_two_images_and_an_invalid_one_has_no_effect():
    puzzle = Puzzle(seed=1)
    allowed = [pair for pair in permutations(CELLS, 2) if puzzle.allows("slide", *pair)]
    assert 2 <= len(allowed) <= 4
    source, blank = allowed[0]
    before, facts = puzzle.observe(), puzzle.facts()
    puzzle.execute("slide", blank, source)
    assert puzzle.facts() == facts
    puzzle.execute("slide", source, blank)
    after = puzzle.observe()
    for cell in CELLS:
        distances = {
            other: np.linalg.norm(after[cell]["picture"] - before[other]["picture"])
            for other in CELLS
        }
        assert min(distances, key=distances.get) == {source: blank, blank: source}.get(cell, cell)
        assert min(distances.values()) > 0


@pytest.mark.parametrize(("seed", "depth"), [(0, None), (1, None), (2, 7)])
def test_a_task_has_exactly_the_requested_depth(seed, depth):
    puzzle = Puzzle()
    task = puzzle.task(seed, depth)
    start = puzzle.board
    for action in task.solution:
        assert not puzzle.reached(task)
        puzzle.execute(*action)
    assert puzzle.reached(task)
    assert len(task.solution) == (depth or 20)
    # A shorter solution would make the searches from both ends intersect.
    forward_depth = (len(task.solution) - 1) // 2
    backward_depth = len(task.solution) - 1 - forward_depth
    assert not find_reachable_boards(start, forward_depth) & find_reachable_boards(
        puzzle.board, backward_depth
    )


def find_reachable_boards(start, max_depth):
    puzzle = Puzzle()
    boards = {start}
    for _ in range(max_depth):
        for board in list(boards):
            blank = CELLS[board.index(0)]
            for cell in set(CELLS) - {blank}:
                puzzle.board = board
                puzzle.execute("slide", cell, blank)
                boards.add(puzzle.board)
    return boards
