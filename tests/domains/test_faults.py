import math

import pytest

from domains.faults import FAULT_KINDS, Fault, add_bystander, make_slippery, use_unseen_sizes
from domains.simulation.tabletop import Tabletop, create_cube, create_cup, create_upright_cylinder
from planner.core.errors import DeepsymError

SHAPES = {
    "a": create_cube(0.05),
    "b": create_upright_cylinder(0.06, 0.04),
    "c": create_cube(0.054),
    "d": create_cube(0.04),
    "e": create_cup(0.066, 0.035),
}
TOWER = frozenset({("on", "d", "c")})


def execute_stacking(environment, kind=None):
    environment.arrange_scene(SHAPES, TOWER, seed=1)
    fault = kind and Fault(environment, kind, seed=2)
    return fault, list(environment.execute("stack", "a", "b"))


def compute_max_distance(first_frame, second_frame):
    return max(
        math.dist(first_frame[name].values(), second_frame[name].values()) for name in SHAPES
    )


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_is_visible_only_after_its_injection_and_is_then_reverted(kind):
    environment = Tabletop()
    _, nominal_frames = execute_stacking(environment)
    fault, frames = execute_stacking(environment, kind)
    pairs = list(zip(nominal_frames, frames, strict=False))
    assert all(compute_max_distance(*pair) == 0 for pair in pairs if pair[0]["@time"] <= fault.time)
    assert max(compute_max_distance(*pair) for pair in pairs) > 0.03
    environment.recover()
    environment.perform("stack", "e", "c" if kind == "shove" else "d")
    assert any(fact[1] == "e" for fact in environment.facts())


def test_a_slippery_shape_type_slides_off_now_and_in_later_scenes():
    environment = Tabletop()
    environment.arrange_scene(SHAPES, frozenset(), seed=0)
    make_slippery(environment, "cup")
    for seed in (1, 2):
        environment.perform("stack", "e", "b")
        environment.perform("stack", "d", "c")
        assert environment.facts() == TOWER
        environment.arrange_scene(SHAPES, frozenset(), seed)


def test_novel_objects_do_not_prevent_the_solution():
    environment = Tabletop()
    use_unseen_sizes(environment)
    task = environment.demo_task()
    add_bystander(environment)
    assert environment.observe()["c"]["height"] > 0.044
    assert "extra" in environment.observe()
    for action in task.solution:
        environment.perform(*action)
    assert environment.reached(task)


def test_an_unknown_fault_lists_the_choices():
    with pytest.raises(DeepsymError, match="slip, shove"):
        Fault(Tabletop(), "fire")
