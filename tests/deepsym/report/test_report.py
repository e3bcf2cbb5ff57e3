import base64
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

import deepsym
from affordance.abstraction.summary import compute_wilson_interval
from deepsym import report
from deepsym.report.encoded_log import EncodedLog
from deepsym.report.images import encode_data_url
from deepsym.report.skills import build_skill_sections
from deepsym.report.symbols import build_predicate_sections
from tests.support.worlds import Blocks

MARKUP = "<script>document.title='run'</script><img src=x>{{7*7}}"


class ParsedPage(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def encoded_log(blocks_model):
    return EncodedLog.from_model(blocks_model)


@pytest.fixture(scope="module")
def markup_model():
    """A model learned from images, with HTML markup in every kind of name."""
    rng = np.random.default_rng(0)

    def create_scene(is_lit):
        image = rng.normal(np.eye(6) if is_lit else np.eye(6)[::-1], 0.05)
        return {f"lamp{MARKUP}": {f"glow{MARKUP}": image, "make": MARKUP}}

    actions = [(f"flip{MARKUP}", f"lamp{MARKUP}")] * 10
    log = deepsym.Log.of(
        deepsym.Episode([create_scene(step % 2) for step in range(11)], actions) for _ in range(12)
    )
    episode_names = [f"{name}{MARKUP}" for name in log.names]
    return deepsym.learn(replace(log, names=episode_names, source="<img src=x>.csv"))


def find_scene_index(log, location):
    episode, step = location
    return int(np.searchsorted(log.episode, int(episode))) + step


def decode_data_url(data_url):
    return Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))


def test_examples_have_their_true_labels(encoded_log, blocks_log):
    def get_arguments(example):
        scene = blocks_log.get_scene(find_scene_index(blocks_log, example.location))
        return [scene[name] for name in example.objects]

    sections = {
        (section.predicate.kind, section.predicate.arity): section
        for section in build_predicate_sections(encoded_log)
    }
    on, top = sections["fluent", 2], sections["static", 1]
    for section in (on, top):
        assert {example.holds for example in section.positive_examples} == {True}
        assert {example.holds for example in section.negative_examples} == {False}

    examples = [*on.positive_examples, *on.negative_examples, *on.borderline_examples]
    for example in (on.typical_example, *examples):
        upper, lower = get_arguments(example)
        offset = np.array([upper[axis] - lower[axis] for axis in "xyz"])
        offset[2] -= (upper["height"] + lower["height"]) / 2
        assert example.holds == (np.abs(offset).max() < 0.012)
    for example in on.borderline_examples:
        if not example.holds:
            upper, lower = get_arguments(example)
            assert abs(upper["x"] - lower["x"]) < 0.05
    assert any(comparison.feature == "distance" for comparison in on.comparisons)

    shapes = [
        {get_arguments(example)[0]["top"] for example in examples}
        for examples in (top.positive_examples, top.negative_examples)
    ]
    assert shapes in ([{"round"}, {"flat"}], [{"flat"}, {"round"}])
    comparison = top.comparisons[0]
    assert [{comparison.positive_summary}, {comparison.negative_summary}] == shapes


def test_a_mean_image_shows_the_pattern_without_its_noise(markup_model):
    def shows_main_diagonal(data_url):
        pixels = np.asarray(decode_data_url(data_url).convert("L"), float)
        is_background = (np.eye(6) + np.eye(6)[::-1]) == 0
        assert np.ptp(pixels[is_background]) < 12
        return pixels.trace() > pixels[::-1].trace()

    patterns = [
        [shows_main_diagonal(images[0][1]) for _, images in section.mean_images]
        for section in build_predicate_sections(EncodedLog.from_model(markup_model))
        if section.predicate.kind == "fluent"
    ]
    assert sorted(patterns) == [[False, True], [True, False]]


def test_the_steps_listed_for_an_operator_show_its_outcome(encoded_log, blocks_log):
    put, take = build_skill_sections(encoded_log)
    for section in (put, take):
        covered_count = sum(
            len(outcome.locations)
            for operator in section.effective_operators + section.no_op_operators
            for outcome in operator.outcomes
        )
        assert covered_count + len(section.uncovered_locations) == section.sample_count

    outcomes = [operator.outcomes[0] for operator in put.effective_operators]
    most_frequent = max(outcomes, key=lambda outcome: len(outcome.locations))
    low, high = most_frequent.interval
    assert low - 0.03 < 0.9 < high + 0.03
    assert len(most_frequent.locations) > 50
    for location in most_frequent.locations:
        scene_index = find_scene_index(blocks_log, location)
        skill, *arguments = blocks_log.actions[scene_index]
        assert skill == "put"
        after = blocks_log.get_scene(scene_index + 1)
        upper, lower = (after[name] for name in arguments)
        assert abs(upper["x"] - lower["x"]) < 0.01 < upper["z"] - lower["z"]


def test_the_trees_count_every_transition_once(encoded_log):
    def count_transitions(branches):
        return sum(
            count_transitions(branch.children) + sum(count for _, count in branch.outcome_counts)
            for branch in branches
        )

    sections = build_skill_sections(encoded_log)
    assert sum(count_transitions(section.tree) for section in sections) == 1500


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (12, 18), (99, 100), (7, 7)])
def test_wilson_intervals_match_scipy(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert compute_wilson_interval(successes / trials, trials) == pytest.approx(expected, abs=1e-4)


def test_an_rgb_image_round_trips():
    pixels = np.random.default_rng(0).integers(256, size=(5, 7, 3))
    assert np.array_equal(decode_data_url(encode_data_url(pixels, 0, 255)), pixels)


def test_the_timeline_shows_replans_and_alarms(blocks_model, tmp_path):
    world, goal = Blocks.task(0)
    run = deepsym.run(blocks_model, world, goal.observe(), max_steps=2)
    nominal_step = replace(run.steps[0], surprise=1.5, threshold=6.0, alarm=False, replan=False)
    alarm_step = replace(
        run.steps[1], surprise=1234.0, threshold=6.0, alarm=True, replan=True, note=MARKUP
    )
    replace(run, steps=(nominal_step, alarm_step)).save(tmp_path / "run.jsonl")
    page = ParsedPage(report.render(blocks_model, tmp_path / "run.jsonl"))
    assert "2 steps, 1 replan and 1 alarm" in " ".join(page.text.split())
    assert all(text in page.text for text in ("1.5 / 6", "1.23e+03 / 6", MARKUP))
    marks = [(tag, attributes.get("class")) for tag, attributes in page.tags]
    assert marks.count(("circle", "alarm")) == 1
    assert marks.count(("polyline", "threshold")) == 2


def test_a_report_replaces_only_a_report(markup_model, tmp_path):
    path = tmp_path / "report.html"
    report.save(markup_model, path)
    report.save(markup_model, path)
    path.write_text("<p>my notes</p>")
    with pytest.raises(deepsym.DeepsymError, match="not a report"):
        report.save(markup_model, path)
    assert path.read_text() == "<p>my notes</p>"


def test_names_are_escaped_and_no_resource_is_external(markup_model):
    [(tag, iframe_attributes)] = ParsedPage(report.render_iframe(markup_model)).tags
    assert tag == "iframe"
    for page in map(ParsedPage, (report.render(markup_model), iframe_attributes["srcdoc"])):
        assert all(f"{name}{MARKUP}" in page.text for name in ("lamp", "glow", "flip"))
        assert "script" not in dict(page.tags)
        urls = [
            value
            for _, attributes in page.tags
            for name, value in attributes.items()
            if name in ("src", "href")
        ]
        assert all(url.startswith(("data:", "#", "about:")) for url in urls)


PROBE_SCRIPT = """<script>onload = () => {
  const page = frames[0].document;
  const rendered = [...page.images].filter(image => image.naturalWidth == 6 && image.width > 40);
  const fitsWidth = page.documentElement.scrollWidth <= frames[0].innerWidth;
  document.body.textContent = [
    'probe', page.title.startsWith('What'), page.scripts.length, page.images.length,
    rendered.length, fitsWidth
  ].join('|');
}</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_renders_the_page(markup_model, tmp_path):
    page_path = tmp_path / "probe.html"
    page_path.write_text(report.render_iframe(markup_model) + PROBE_SCRIPT, encoding="utf-8-sig")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    profile_flag = f"--user-data-dir={tmp_path / 'profile'}"
    command = ["chromium", *flags.split(), profile_flag, page_path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    probe_values = re.search(r"probe\|([^<]*)", dom)[1].split("|")
    has_title, script_count, image_count, rendered_count, fits_width = probe_values
    assert (has_title, script_count, fits_width) == ("true", "0", "true")
    assert int(rendered_count) == int(image_count) >= 20
