import pytest

from experiments.written_domains import build_stacking_domain, build_stacking_task
from planner.grounding.budget import Budget, SizeLimitError
from planner.grounding.grounding import ground_domain


def test_grounding_is_complete_at_max_size_and_raises_above_it():
    domain = build_stacking_domain()
    objects, state, _ = build_stacking_task(6, 0)
    grounding = ground_domain(domain, objects, state, Budget())
    operator_count = len(grounding.operators)
    assert ground_domain(domain, objects, state, Budget(operator_count)) == grounding
    with pytest.raises(SizeLimitError):
        ground_domain(domain, objects, state, Budget(operator_count - 1))
