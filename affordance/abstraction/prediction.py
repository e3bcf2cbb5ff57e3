"""The outcomes that the operators predict for an action in a scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from affordance.abstraction.displacements import build_covariates
from affordance.abstraction.scene_decoder import decode_outcome
from affordance.abstraction.scenes import AbstractedScenes
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import FACTS, Scene, get_object_names, parse_scene_facts
from planner.core.atoms import Action, Outcome, State
from planner.core.operators import Operator
from planner.core.semantics import find_applicable_operator

Displacements = dict[tuple[str, str], np.ndarray]
"""The mean displacement for each (object, feature)."""

_PROBABILITY_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Prediction:
    """One outcome of an action.

    Attributes:
        probability: The outcome's probability.
        scene: The typical scene after it. A displaced object is at its mean position.
        added: The atoms that become true.
        deleted: The atoms that become false.
        known: False for the noise outcome, whose scene has only the mean displacements.
    """

    probability: float
    scene: Scene = field(repr=False)
    added: State = frozenset()
    deleted: State = frozenset()
    known: bool = True


def predict_outcomes(
    symbolic_model: SymbolicModel, scene: Scene, abstracted: AbstractedScenes, action: Action
) -> list[Prediction]:
    """Return the outcomes of `action`, the most probable first. Their probabilities sum to 1.

    `abstracted` must be the abstraction of `scene` alone.
    """
    state = abstracted.states[0]
    match = find_applicable_operator(symbolic_model.domain, abstracted.objects, state, action)
    if not match:
        return [Prediction(1.0, scene, known=False)]
    operator, binding = match
    *outcome_displacements, noise_displacements = _predict_displacements(
        symbolic_model, get_object_names(scene), abstracted, operator, binding
    )

    predictions = []
    for index, (lifted_outcome, probability) in enumerate(operator.outcomes.items()):
        outcome = lifted_outcome.bind(binding)
        outcome = Outcome(outcome.add, outcome.delete & state)
        displacements = outcome_displacements[index]
        next_scene = _decode_scene(symbolic_model, scene, abstracted, outcome, displacements)
        predictions.append(Prediction(probability, next_scene, outcome.add, outcome.delete))

    noise_probability = 1 - sum(prediction.probability for prediction in predictions)
    if noise_probability > _PROBABILITY_TOLERANCE:
        next_scene = scene
        if noise_displacements:
            next_scene = _decode_scene(
                symbolic_model, scene, abstracted, Outcome(), noise_displacements
            )
        predictions.append(Prediction(noise_probability, next_scene, known=False))
    return sorted(predictions, key=lambda prediction: -prediction.probability)


def _predict_displacements(
    symbolic_model: SymbolicModel,
    objects: list[str],
    abstracted: AbstractedScenes,
    operator: Operator,
    binding: Mapping[str, str],
) -> list[Displacements]:
    """Return the displacements for each outcome of `operator`, and last for its noise outcome."""
    displacements: list[Displacements] = [{} for _ in range(len(operator.outcomes) + 1)]
    models = [
        model for model in symbolic_model.displacement_models if model.operator == operator.name
    ]
    if not models:
        return displacements
    matrices = abstracted.feature_matrices
    static_features = symbolic_model.abstraction.fluents.static_scaler.transform(matrices)
    row_by_name = dict(zip(objects, matrices.rows[0].tolist(), strict=True))
    names = [binding[parameter] for parameter in operator.parameters]
    rows = [row_by_name.get(name, -1) for name in names]
    for model in models:
        name = names[model.parameter_index]
        values = matrices.values[model.feature]
        covariates = build_covariates(static_features, values, rows, model.parameter_index)
        for index, vector in enumerate(model.predict(covariates)):
            if name in row_by_name and not np.isnan(vector).any():
                displacements[index][name, model.feature] = vector
    return displacements


def _decode_scene(
    symbolic_model: SymbolicModel,
    scene: Scene,
    abstracted: AbstractedScenes,
    outcome: Outcome,
    displacements: Displacements,
) -> Scene:
    """Return `scene` after the ground `outcome`, including its changes to given facts."""
    symbol_table = symbolic_model.symbol_table
    keyed_outcome = Outcome(
        symbol_table.convert_to_keys(outcome.add), symbol_table.convert_to_keys(outcome.delete)
    )
    next_scene = decode_outcome(
        symbolic_model.abstraction.fluents,
        scene,
        get_object_names(scene),
        abstracted.feature_matrices,
        keyed_outcome,
        displacements,
    )
    atoms = keyed_outcome.apply(parse_scene_facts(scene))
    facts = sorted(atom for atom in atoms if not atom[0].startswith("@"))
    return {**next_scene, FACTS: facts} if facts or FACTS in scene else next_scene
