from planner.engines.engine_worker import build_problem


def test_an_engine_without_negation_or_costs_gets_an_equivalent_strips_task():
    from unified_planning.engines import UPSequentialSimulator

    request = {
        "initial_state": [True, False],
        "actions": [([], [(0, False)], 10), ([(0, False)], [(1, True)], 10)],
        "goal": [(1, True)],
    }
    problem = build_problem(request, has_negation=False, has_costs=False)
    assert problem.kind.features == {"ACTION_BASED"}
    simulator = UPSequentialSimulator(problem)
    clear_action, finish_action = problem.actions
    initial_state = simulator.get_initial_state()
    assert not simulator.is_applicable(initial_state, finish_action)
    cleared_state = simulator.apply(initial_state, clear_action)
    assert simulator.is_goal(simulator.apply(cleared_state, finish_action))
