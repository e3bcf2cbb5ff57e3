"""The time and size limits of planning."""

from dataclasses import dataclass

from planner.core.semantics import MAX_BEAM_WIDTH


@dataclass(frozen=True)
class SearchConfig:
    """The limits of the search, of the probability computation and of the dead-end analysis.

    Attributes:
        default_timeout_seconds: The time to find a plan, if the caller sets no deadline.
        default_improvement_seconds: The time from the start after which the search for cheaper
            plans stops, if the caller sets no deadline.
        default_assessment_seconds: The additional time for the probability and the policy, if the
            caller sets no deadline.
        improvement_fraction: The fraction of the caller's deadline after which the search for
            cheaper plans stops. The remainder is for the probability and the policy.
        small_task_size: A task with more ground operators is first tried with restricted
            grounding.
        max_task_size: The limit on ground operators, and on the nodes of a ground formula. More
            would take gigabytes of memory.
        max_witness_count: The number of bindings of each `exists` in restricted grounding.
        operators_per_second: The number of ground operators that can be built per second, with
            part of that second left to search them.
        beam_widths: The number of states tracked per step in successive passes of the probability
            computation. Each pass gives a lower bound.
        dead_end_tolerance: If a step reaches dead ends with a lower total probability, they count
            as noise and require no policy.
        max_assessment_size: The limit on ground operators in the dead-end analysis.
        max_local_edge_count: The size limit of the graph over the objects of one step.
        policy_edge_counts: The sizes of the successive graphs for scikit-decide, which end when
            one contains every state or too little time remains.
        min_remaining_time_ratio: The next graph is built only if the remaining time is at least
            this multiple of the time that the last one took.
    """

    default_timeout_seconds: float = 30.0
    default_improvement_seconds: float = 1.5
    default_assessment_seconds: float = 5.0
    improvement_fraction: float = 0.75

    small_task_size: int = 4_000
    max_task_size: int = 300_000
    max_witness_count: int = 200
    operators_per_second: int = 20_000

    beam_widths: tuple[int, ...] = (MAX_BEAM_WIDTH // 100, MAX_BEAM_WIDTH // 10, MAX_BEAM_WIDTH)

    dead_end_tolerance: float = 0.01
    max_assessment_size: int = 30_000
    max_local_edge_count: int = 2_000
    policy_edge_counts: tuple[int, ...] = (25_000, 100_000, 400_000, 1_600_000)
    min_remaining_time_ratio: float = 2.5


DEFAULT_SEARCH_CONFIG = SearchConfig()
