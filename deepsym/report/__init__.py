"""A self-contained HTML page that explains a model. It has no scripts and makes no requests."""

import html
import os
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from affordance.data.atomic_write import replace_atomically
from deepsym import formatting
from deepsym.report.encoded_log import EncodedLog, ReportableModel
from deepsym.report.plots import create_calibration_plot
from deepsym.report.skills import build_skill_sections, find_least_certain_operators
from deepsym.report.symbols import build_predicate_sections
from deepsym.report.timeline import Timeline
from deepsym.runs import Run, Step, read_steps
from planner.core.errors import DeepsymError
from planner.core.text import format_count, join_with_and

__all__ = ["render", "render_iframe", "save"]

GENERATOR_TAG = '<meta name="generator" content="deepsym">'
"""Identifies a file as a report."""
HEADER_SIZE_BYTES = 1000
"""The length of the prefix of a file that is searched for `GENERATOR_TAG`."""

RunLike = Run | str | os.PathLike[str]


def render(model: ReportableModel, run: RunLike | None = None) -> str:
    """Return the page.

    Args:
        model: The model to explain.
        run: The result of `deepsym.run`, or the path of the JSON Lines log that it wrote.
    """
    symbolic_model = model.symbolic_model
    timeline = None
    if run is not None:
        timeline = Timeline.from_steps(_load_steps(run), symbolic_model.symbol_table)
    encoded_log = EncodedLog.from_model(model)
    skill_sections = list(build_skill_sections(encoded_log))
    template = _create_environment().get_template("page.html")
    return template.render(
        source=Path(model.log.source).name,
        summary=symbolic_model.summary,
        accuracy=formatting.format_accuracy(model),
        leading_warnings=formatting.list_leading_warnings(model),
        calibration_plot=create_calibration_plot(symbolic_model.summary.calibration),
        kind_titles=formatting.PREDICATE_KIND_TITLES,
        transition_count=len(encoded_log.transitions),
        predicate_sections=list(build_predicate_sections(encoded_log)),
        skill_sections=skill_sections,
        uncertain_operators=find_least_certain_operators(skill_sections),
        timeline=timeline,
        run=run if isinstance(run, Run) else None,
    )


def render_iframe(model: ReportableModel) -> str:
    """Return the page in an iframe, which isolates its styles from those of a notebook."""
    # Without this base URL, a link within the page would load the notebook into the iframe.
    base_tag = '<base href="about:srcdoc">'
    page = render(model).replace(GENERATOR_TAG, GENERATOR_TAG + base_tag, 1)
    return (
        '<iframe title="deepsym model" sandbox="allow-same-origin" '
        f'style="width:100%;height:40em;border:0" srcdoc="{html.escape(page)}"></iframe>'
    )


def save(model: ReportableModel, path: str | os.PathLike[str], run: RunLike | None = None) -> None:
    """Write the page to `path`. It replaces an existing report, but no other file."""
    output_path = Path(path).expanduser()
    if output_path.exists() and not _is_report(output_path):
        raise DeepsymError(
            f"{path} exists and is not a report, so it is kept as it is: choose another name"
        )
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text(render(model, run), encoding="utf-8")


def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_percent": "{:.0%}".format,
        "format_count": format_count,
        "join_with_and": join_with_and,
    }
    return environment


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return GENERATOR_TAG.encode() in file.read(HEADER_SIZE_BYTES)


def _load_steps(run: RunLike) -> Sequence[Step]:
    if isinstance(run, Run):
        return run.steps
    steps = read_steps(run)
    if not steps:
        raise DeepsymError(
            f"{run} holds no steps of a run: give the .jsonl log that `deepsym run` wrote"
        )
    return steps
