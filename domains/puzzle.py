"""The `puzzle` environment: the 8-puzzle, each cell observed as a position and a noisy image."""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import ClassVar

import numpy as np

from affordance.data.scene import Scene
from domains.robot.protocol import check_action
from domains.robot.tasks import Task, create_task_rng
from planner.core.atoms import Action, State
from planner.core.errors import DeepsymError

CELLS = tuple("abcdefghi")
"""In row-major order."""
CELL_SPACING = 0.05
POSITION_NOISE_STD = 0.001
PIXEL_NOISE_STD = 0.08
DEFAULT_TASK_DEPTH = 20
MAX_TASK_DEPTH = 30

Board = tuple[int, ...]
"""The tile in each cell. The blank is tile 0, and shows the digit 0."""


class Puzzle:
    """`slide(source, target)` moves the tile in `source` to the adjacent blank cell `target`."""

    simulated = True
    skills: ClassVar[Mapping[str, int]] = {"slide": 2}

    def __init__(self, seed: int = 0) -> None:
        self.reset(seed)

    def reset(self, seed: int) -> None:
        self._shuffle_board(np.random.default_rng(seed))

    def observe(self) -> Scene:
        true_images = _load_digit_images()[list(self.board)]
        images = self.rng.normal(true_images, PIXEL_NOISE_STD).astype(np.float32)
        true_positions = CELL_SPACING * np.array(list(product(range(3), repeat=2)))
        positions = self.rng.normal(true_positions, POSITION_NOISE_STD).tolist()
        return {
            cell: {"x": x, "y": y, "picture": image}
            for cell, (y, x), image in zip(CELLS, positions, images, strict=True)
        }

    def allows(self, skill: str, *objects: str) -> bool:
        check_action(self.skills, skill, objects, CELLS)
        return (skill, *objects) in _get_successors(self.board)

    def execute(self, skill: str, *objects: str) -> None:
        if self.allows(skill, *objects):
            self.board: Board = _get_successors(self.board)[(skill, *objects)]

    perform = execute

    def facts(self) -> State:
        """Return the ground-truth tile of each cell."""
        return frozenset(
            (f"tile{tile}", cell) for cell, tile in zip(CELLS, self.board, strict=True)
        )

    def task(self, seed: int, size: int | None = None) -> Task:
        """Set up a board whose shortest path to a random goal has `size` moves, by default 20."""
        depth = DEFAULT_TASK_DEPTH if size is None else size
        if not 1 <= depth <= MAX_TASK_DEPTH:
            raise DeepsymError(
                f"a puzzle is between 1 and {MAX_TASK_DEPTH} moves deep, not {depth}"
            )
        self._shuffle_board(create_task_rng(seed))
        goal_scene = self.observe()
        goal_facts = self.facts()
        solutions = _find_boards_at_depth(self.board, depth)
        self.board = list(solutions)[self.rng.integers(len(solutions))]
        return Task(goal_scene, goal_facts, solutions[self.board])

    def reached(self, task: Task) -> bool:
        return self.facts() == task.facts

    def _shuffle_board(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.board = tuple(rng.permutation(len(CELLS)).tolist())


def _get_successors(board: Board) -> dict[Action, Board]:
    blank = board.index(0)
    successors: dict[Action, Board] = {}
    for index, tile in enumerate(board):
        manhattan_distance = abs(index // 3 - blank // 3) + abs(index % 3 - blank % 3)
        if manhattan_distance == 1:
            next_board = list(board)
            next_board[blank], next_board[index] = tile, 0
            successors["slide", CELLS[index], CELLS[blank]] = tuple(next_board)
    return successors


def _find_boards_at_depth(goal: Board, depth: int) -> dict[Board, tuple[Action, ...]]:
    """Return each board that is exactly `depth` moves from `goal`, with a shortest solution."""
    layer: dict[Board, tuple[Action, ...]] = {goal: ()}
    previous_layer: dict[Board, tuple[Action, ...]] = {}
    for _ in range(depth):
        # A move flips the blank's parity, so each successor is in the previous or the next layer.
        next_layer = {}
        for board, solution in layer.items():
            for (skill, source, target), next_board in _get_successors(board).items():
                if next_board not in previous_layer:
                    next_layer[next_board] = ((skill, target, source), *solution)
        previous_layer, layer = layer, next_layer
    return layer


@cache
def _load_digit_images() -> np.ndarray:
    """Return one image of each digit, as [10, 8, 8] intensities from 0 (background) to 1."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    _, first_indices = np.unique(digits.target, return_index=True)
    return digits.images[first_indices] / 16
