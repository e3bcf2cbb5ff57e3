import pytest


@pytest.fixture(scope="session")
def on_predicate(blocks_model):
    """The name of the learned relation between a block and its support."""
    return next(
        predicate.name
        for predicate in blocks_model.rules.predicates
        if predicate.arity == 2 and predicate.kind == "fluent"
    )
