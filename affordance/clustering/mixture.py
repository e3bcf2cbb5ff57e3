"""Fitting a mixture over (reference object, Gaussian), with a learned number of components."""

from dataclasses import replace

import numpy as np

from affordance.clustering.config import DEFAULT_CLUSTERING_CONFIG, ClusteringConfig
from affordance.clustering.hypotheses import UNEXPLAINED, Component, Mixture, PlacementHypotheses
from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.clustering.proposals import propose_refinements, propose_seeds

MIN_RESPONSIBILITY = 0.01
"""The M step ignores hypotheses for which a component has less responsibility."""
COMPONENT_PSEUDO_COUNT = 0.01
OUTLIER_PSEUDO_COUNT = 0.5
MIN_OUTLIER_FRACTION = 0.005


def fit_mixture(
    hypotheses: PlacementHypotheses, config: ClusteringConfig = DEFAULT_CLUSTERING_CONFIG
) -> Mixture:
    """Propose components, refine them by EM and prune them, until the assignment converges."""
    mixture = _assign_placements(hypotheses, [])
    for _ in range(config.max_round_count):
        components = [
            *propose_refinements(hypotheses, mixture, config),
            *propose_seeds(hypotheses, mixture, config),
        ]
        components.sort(key=lambda component: -component.placement_count)
        components = components[: config.max_component_count]
        for _ in range(2):
            components = _run_em(hypotheses, components, config.em_iteration_count)
            components = _prune_components(hypotheses, components, config)
        components = _run_em(hypotheses, components, config.em_iteration_count)
        previous_mixture, mixture = mixture, _assign_placements(hypotheses, components)
        if (
            len(previous_mixture.components) == len(mixture.components)
            and _compute_agreement(previous_mixture, mixture) > config.convergence_agreement
        ):
            break
    return mixture


def _assign_placements(hypotheses: PlacementHypotheses, components: list[Component]) -> Mixture:
    """Assign each placement to its most probable hypothesis and component."""
    first_rows = hypotheses.first_rows
    if not components:
        return Mixture([], np.full(len(first_rows), UNEXPLAINED), first_rows)
    joint, outlier_priors = _compute_joint_densities(hypotheses, components)
    max_joint = joint.max(axis=1)
    best_rows = np.lexsort((-max_joint, hypotheses.placement_indices))[first_rows]
    is_explained = max_joint[best_rows] > outlier_priors
    component_indices = np.where(is_explained, joint[best_rows].argmax(axis=1), UNEXPLAINED)
    return Mixture(components, component_indices, best_rows)


def _compute_agreement(first: Mixture, second: Mixture) -> float:
    """Return the fraction of the placements that the two mixtures partition alike."""
    contingency = np.zeros((len(first.components) + 1, len(second.components) + 1))
    np.add.at(contingency, (first.component_indices, second.component_indices), 1)
    matched_count = min(contingency.max(axis=0).sum(), contingency.max(axis=1).sum())
    return float(matched_count / contingency.sum())


def _compute_densities(hypotheses: PlacementHypotheses, components: list[Component]) -> np.ndarray:
    """Return the densities, of shape (hypothesis, component), divided by the background's."""
    densities = np.zeros((len(hypotheses.placement_indices), len(components)))
    for reference_frame in {component.reference_frame for component in components}:
        rows = np.flatnonzero(hypotheses.reference_frames == reference_frame)
        covariates, points = hypotheses.covariates[rows], hypotheses.points[rows]
        log_offsets = hypotheses.log_prior_offsets[rows] - hypotheses.background_log_density
        for index, component in enumerate(components):
            if component.reference_frame == reference_frame:
                log_densities = component.gaussian.compute_log_density(covariates, points)
                densities[rows, index] = np.exp(np.clip(log_densities + log_offsets, -50, 300))
    return densities


def _compute_priors(
    hypotheses: PlacementHypotheses, components: list[Component]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the priors of the components (context, component) and of outliers (placement,)."""
    counts = np.column_stack([component.context_counts for component in components])
    placement_contexts = hypotheses.placement_context_ids
    parent_contexts = np.zeros(len(counts), int)
    parent_contexts[hypotheses.context_ids] = placement_contexts[hypotheses.placement_indices]
    placement_counts = np.bincount(placement_contexts)
    explained_counts = np.bincount(parent_contexts, counts.sum(axis=1), len(placement_counts))
    outlier_counts = (
        np.maximum(placement_counts - explained_counts, 0)
        + OUTLIER_PSEUDO_COUNT
        + MIN_OUTLIER_FRACTION * placement_counts
    )
    total_counts = explained_counts + outlier_counts
    component_priors = (counts + COMPONENT_PSEUDO_COUNT) / total_counts[parent_contexts, None]
    return component_priors, (outlier_counts / total_counts)[placement_contexts]


def _compute_joint_densities(
    hypotheses: PlacementHypotheses, components: list[Component]
) -> tuple[np.ndarray, np.ndarray]:
    """Return prior times density (hypothesis, component), and the outlier priors (placement,)."""
    priors, outlier_priors = _compute_priors(hypotheses, components)
    joint = _compute_densities(hypotheses, components) * priors[hypotheses.context_ids]
    return joint, outlier_priors


def _run_em(
    hypotheses: PlacementHypotheses, components: list[Component], iteration_count: int
) -> list[Component]:
    """Run expectation maximization, dropping components with too few members."""
    for _ in range(iteration_count):
        if not components:
            break
        joint, outlier_priors = _compute_joint_densities(hypotheses, components)
        marginals = np.add.reduceat(joint.sum(axis=1), hypotheses.first_rows) + outlier_priors
        responsibilities = joint / marginals[hypotheses.placement_indices, None]
        components = []
        for weights in responsibilities.T:
            rows = np.flatnonzero(weights > MIN_RESPONSIBILITY)
            if weights[rows].sum() >= MIN_CLUSTER_SIZE - 0.5:
                components.append(hypotheses.fit_component(rows, weights[rows]))
    return components


def _prune_components(
    hypotheses: PlacementHypotheses, components: list[Component], config: ClusteringConfig
) -> list[Component]:
    """Remove, smallest first, components whose members the others explain about as well."""
    components = list(components)
    densities = _compute_densities(hypotheses, components)
    is_active = np.ones(len(components), bool)
    for index in np.argsort([component.placement_count for component in components], kind="stable"):
        loss, successor_index = _compute_removal_loss(
            hypotheses, components, densities, is_active, index
        )
        component = components[index]
        bic_penalty = component.gaussian.parameter_count * np.log(len(hypotheses.first_rows)) / 2
        if loss < bic_penalty + config.pruning_nats_per_placement * component.placement_count:
            is_active[index] = False
            densities[:, index] = 0
            components[index] = replace(component, context_counts=0 * component.context_counts)
            if successor_index is not None:
                successor = components[successor_index]
                merged_counts = successor.context_counts + component.context_counts
                components[successor_index] = replace(successor, context_counts=merged_counts)
    return [components[index] for index in np.flatnonzero(is_active)]


def _compute_removal_loss(
    hypotheses: PlacementHypotheses,
    components: list[Component],
    densities: np.ndarray,
    is_active: np.ndarray,
    index: int,
) -> tuple[float, int | None]:
    """Return the log-likelihood lost by removing component `index`, and its successor's index.

    Its prior goes to one successor, or to all other components in proportion if that loses less.
    In the latter case the successor is None.
    """
    context_priors, outlier_priors = _compute_priors(hypotheses, components)
    priors, first_rows = context_priors[hypotheses.context_ids], hypotheses.first_rows
    marginals = np.add.reduceat(np.einsum("cm,cm->c", densities, priors), first_rows)
    marginals = marginals + outlier_priors
    removed_mass = np.add.reduceat(densities[:, index] * priors[:, index], first_rows)
    remaining_mass = np.maximum(marginals - removed_mass, outlier_priors)

    contexts = hypotheses.placement_context_ids
    context_sizes = np.maximum(np.bincount(contexts), 1)
    removed_fractions = np.bincount(contexts, removed_mass / marginals) / context_sizes
    normalizers = np.maximum(1 - removed_fractions, outlier_priors.min())[contexts]
    proportional_loss = float(np.log(marginals / remaining_mass * normalizers).sum())

    successors = [
        other_index
        for other_index, other in enumerate(components)
        if is_active[other_index]
        and other_index != index
        and other.reference_frame == components[index].reference_frame
    ]
    if not successors:
        return proportional_loss, None
    inherited_mass = np.add.reduceat(densities[:, successors] * priors[:, [index]], first_rows)
    losses = np.log(marginals[:, None] / (remaining_mass[:, None] + inherited_mass)).sum(axis=0)
    if losses.min() < proportional_loss:
        return float(losses.min()), successors[int(losses.argmin())]
    return proportional_loss, None
