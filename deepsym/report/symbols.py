"""The report's section for each predicate: its meaning, discriminative features and examples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from affordance.abstraction.scenes import locate_scene
from affordance.data.scene import format_choices
from affordance.preprocessing.schema import POSITION_FEATURE
from deepsym.formatting import FormattedSkill, format_signature, format_skills
from deepsym.report.comparisons import FeatureComparison, compare_features
from deepsym.report.encoded_log import EncodedLog
from deepsym.report.examples import ExampleSampler, PredicateExamples
from deepsym.report.images import compute_value_range, encode_data_url
from deepsym.report.plots import Plot, create_scatter_plot
from deepsym.report.spatial_plots import SpatialPlotter
from planner.core.atoms import format_atom
from planner.core.operators import Predicate
from planner.core.text import format_count, join_with_and

MAX_USE_COUNT = 5
MIN_AVERAGED_IMAGE_COUNT = 10
MAX_AVERAGED_IMAGE_COUNT = 200
MAX_CAPTION_COUNT = 2

ArgumentImages = list[tuple[int, str]]
"""Pairs of an argument index and an image's data URL."""


@dataclass(frozen=True)
class ExampleFigure:
    holds: bool
    objects: tuple[str, ...]
    action: str
    """Empty unless the predicate is an event."""
    location: tuple[str, int]
    """The episode name and the step index."""
    images: ArgumentImages
    drawing: Plot | None
    captions: list[str]


class PredicateUse(NamedTuple):
    """A skill with operators that require a predicate."""

    skill_signature: str
    arguments: str
    outcome: str
    """The most probable outcome of the operator with the most samples."""


@dataclass(frozen=True)
class PredicateSection:
    predicate: Predicate
    signature: str
    uses: list[PredicateUse]
    comparisons: list[FeatureComparison]
    plot: Plot | None
    typical_example: ExampleFigure | None
    mean_images: list[tuple[bool, ArgumentImages]]
    """The mean images of the positive examples, and of the negative ones."""
    positive_examples: list[ExampleFigure]
    negative_examples: list[ExampleFigure]
    borderline_examples: list[ExampleFigure]


def build_predicate_sections(encoded_log: EncodedLog) -> Iterator[PredicateSection]:
    """Yield a section for each predicate, in order of name."""
    sampler = ExampleSampler(encoded_log)
    image_renderer = _ImageRenderer(encoded_log)
    skills = list(format_skills(encoded_log.symbolic_model))
    predicates = encoded_log.symbolic_model.symbol_table.predicates
    for key, predicate in sorted(predicates.items(), key=lambda item: item[1].name):
        builder = _SectionBuilder(
            encoded_log,
            image_renderer,
            key,
            predicate,
            sampler.sample_examples(key),
            sampler.get_displaced_features(key),
        )
        yield builder.build_section(list(_find_uses(key, skills))[:MAX_USE_COUNT])


def _find_uses(key: str, skills: Sequence[FormattedSkill]) -> Iterator[PredicateUse]:
    """Yield one use for each skill and set of arguments of which operators require `key`."""
    for skill in skills:
        outcomes_by_arguments = defaultdict(list)
        operators = sorted(skill.effective_operators, key=lambda item: -item.operator.evidence)
        for formatted in operators:
            argument_lists = [
                ", ".join(atom[1:]).replace("?", "")
                for atom in sorted(formatted.operator.requires)
                if atom[0] == key
            ]
            if argument_lists:
                arguments = join_with_and(argument_lists)
                outcomes_by_arguments[arguments].append(formatted.outcomes[0].text)
        for arguments, outcomes in outcomes_by_arguments.items():
            description = outcomes[0]
            other_count = len(set(outcomes)) - 1
            if other_count:
                description += f"; or {format_count(other_count, 'other outcome')}"
            yield PredicateUse(skill.signature, arguments, description)


@dataclass(frozen=True)
class _ImageRenderer:
    """Encodes the log's images, with one value range for each image feature."""

    encoded_log: EncodedLog

    @cached_property
    def _value_ranges(self) -> dict[str, tuple[float, float]]:
        schema = self.encoded_log.schema
        return {
            feature: compute_value_range(self.encoded_log.get_feature_matrix(feature))
            for feature in sorted(schema.shapes)
            if schema.is_image(feature)
        }

    def render_mean_images(self, rows: np.ndarray) -> ArgumentImages:
        """Return each argument's images, averaged over the [example, argument] `rows`."""
        images = []
        for argument_index, argument_rows in enumerate(rows.T):
            for feature, value_range in self._value_ranges.items():
                flat_images = self.encoded_log.get_feature_matrix(feature)[argument_rows]
                observed = flat_images[~np.isnan(flat_images[:, 0])]
                if len(observed):
                    image = observed.mean(axis=0).reshape(self.encoded_log.schema.shapes[feature])
                    images.append((argument_index, encode_data_url(image, *value_range)))
        return images


@dataclass(frozen=True)
class _SectionBuilder:
    """Builds the section of one predicate from its examples."""

    encoded_log: EncodedLog
    image_renderer: _ImageRenderer
    key: str
    predicate: Predicate
    examples: PredicateExamples
    displaced_features: tuple[str, ...]
    """Empty unless the predicate is a displacement event."""

    def build_section(self, uses: list[PredicateUse]) -> PredicateSection:
        examples = self.examples
        row_length = self._figures_per_row
        typical_index = examples.find_typical()
        positives = (
            examples.list_central() if self.displaced_features else examples.list_diverse(True)
        )
        return PredicateSection(
            predicate=self.predicate,
            signature=format_signature(self.predicate),
            uses=[] if examples.logits is None else uses,
            comparisons=self._comparisons,
            plot=self._create_plot(),
            typical_example=None if typical_index is None else self._build_figure(typical_index),
            mean_images=self._render_mean_images(),
            positive_examples=self._build_figures(positives, row_length),
            negative_examples=self._build_figures(examples.list_diverse(False), row_length),
            borderline_examples=[
                *self._build_figures(examples.rank_by_margin(True), row_length // 2),
                *self._build_figures(examples.rank_by_margin(False), row_length // 2),
            ],
        )

    @property
    def _figures_per_row(self) -> int:
        if self.predicate.kind == "derived":
            return 3
        return 8 if self.predicate.arity == 1 and not self._spatial_plotter else 4

    @cached_property
    def _comparisons(self) -> list[FeatureComparison]:
        if self.predicate.kind == "derived":
            return []
        is_spatial = self._spatial_plotter is not None
        return compare_features(self.encoded_log, self.examples, self.predicate.meaning, is_spatial)

    @cached_property
    def _spatial_plotter(self) -> SpatialPlotter | None:
        """None unless the predicate depends on positions."""
        abstraction = self.encoded_log.symbolic_model.abstraction
        spatial_relations = abstraction.fluents.list_mutex_groups()[0]
        is_spatial_relation = any(spec.key == self.key for spec in spatial_relations)
        relates_static_positions = (
            self.predicate.kind == "static"
            and self.predicate.arity == 2
            and POSITION_FEATURE in abstraction.input_encoder.static_scaler.static_types
        )
        is_motion_event = POSITION_FEATURE in self.displaced_features
        is_spatial = is_spatial_relation or relates_static_positions or is_motion_event
        if not is_spatial or len(self.encoded_log.schema.axes) < 2 or not self.examples.groundings:
            return None
        return SpatialPlotter(self.encoded_log, self.examples, bool(self.displaced_features))

    def _render_mean_images(self) -> list[tuple[bool, ArgumentImages]]:
        """Average out the noise of single images. They say nothing about a spatial predicate."""
        has_few_positives = self.examples.labels.sum() < MIN_AVERAGED_IMAGE_COUNT
        if self._spatial_plotter or self.predicate.kind == "derived" or has_few_positives:
            return []
        mean_images = []
        for label in (True, False):
            rows = self.examples.rows[self.examples.labels == label][:MAX_AVERAGED_IMAGE_COUNT]
            images = self.image_renderer.render_mean_images(rows)
            if images:
                mean_images.append((label, images))
        return mean_images

    def _create_plot(self) -> Plot | None:
        if self._spatial_plotter:
            return self._spatial_plotter.plot_distribution()
        examples = self.examples
        if not self.displaced_features or examples.features is None or not examples.groundings:
            return None
        axis_labels = self._displaced_components[:2]
        points = examples.features[:, :2]
        return create_scatter_plot("How it changed", points, examples.labels, axis_labels)

    @cached_property
    def _displaced_components(self) -> list[str]:
        return [
            component
            for feature in self.displaced_features
            for component in self.encoded_log.schema.get_component_names(feature)
        ]

    def _build_figures(self, indices: Iterable[int], max_count: int) -> list[ExampleFigure]:
        """Return figures of the first examples with distinct episode, objects and content."""
        selected_indices: dict[object, int] = {}
        for index in indices:
            scene, names = self.examples.groundings[index]
            selected_indices.setdefault((self.encoded_log.log.episode[scene], names), index)
            if len(selected_indices) == max_count:
                break
        figures_by_content = {}
        for figure in map(self._build_figure, selected_indices.values()):
            drawing_id = figure.location if figure.drawing else None
            content = (figure.objects, figure.action, drawing_id, *figure.captions, *figure.images)
            figures_by_content[content] = figure
        return list(figures_by_content.values())

    def _build_figure(self, index: int) -> ExampleFigure:
        scene, names = self.examples.groundings[index]
        action = self.encoded_log.log.actions[scene]
        images = self.image_renderer.render_mean_images(self.examples.rows[index][None])
        drawing = self._spatial_plotter.draw_example(index) if self._spatial_plotter else None
        captions = self._format_captions(index)
        if self.predicate.kind == "derived" or not (images or drawing or captions):
            captions = [format_choices(self._list_related_atoms(scene, names), 4)]
        return ExampleFigure(
            holds=bool(self.examples.labels[index]),
            objects=names,
            action=format_atom(action) if action and self.predicate.kind == "event" else "",
            location=locate_scene(self.encoded_log.log, scene),
            images=images,
            drawing=drawing,
            captions=captions[:MAX_CAPTION_COUNT],
        )

    def _format_captions(self, index: int) -> list[str]:
        """Return an example's displacement, followed by its values of the compared features."""
        captions = []
        if self.displaced_features and self.examples.features is not None:
            displacement = self.examples.features[index].tolist()
            pairs = zip(self._displaced_components[:3], displacement, strict=False)
            captions.append(", ".join(f"{component} {value:+.2g}" for component, value in pairs))
        for comparison in self._comparisons:
            if comparison.values is not None:
                captions.append(comparison.format_value(index))
        return captions

    def _list_related_atoms(self, scene: int, names: Sequence[str]) -> list[str]:
        """Return the atoms about `names`. For a counting predicate, only those that it counts."""
        symbol_table = self.encoded_log.symbolic_model.symbol_table
        counted_keys = {
            counter.predicate
            for counter in symbol_table.counters
            if self.key in map(counter.get_key, range(counter.max_count + 1))
        }
        state = self.encoded_log.states[scene]
        atoms = symbol_table.convert_to_names(
            atom for atom in state if not counted_keys or atom[0] in counted_keys
        )
        return [
            format_atom(atom) for atom in sorted(atoms) if not names or set(atom[1:]) & set(names)
        ]
