import tomllib
from dataclasses import dataclass, field
from typing import Literal

import pytest

from affordance.data.toml_decoder import decode_toml
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class Section:
    size: float
    source: int | str = 0

    def __post_init__(self):
        if self.size < 0:
            raise DeepsymError("size is negative")


@dataclass(frozen=True)
class Document:
    dry_run: bool = False
    mode: Literal["fast", "slow"] | None = None
    files: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    named: dict[str, Section] = field(default_factory=dict)
    listed: tuple[Section, ...] = ()


def decode_text(text, allow_shorthand=False):
    return decode_toml(tomllib.loads(text), Document, allow_shorthand=allow_shorthand)


def test_keys_and_literals_ignore_case_but_names_and_text_keep_it():
    document = decode_text('MODE = "Fast"\n[Named.Red]\nSize = 1\nsource = "Cam"')
    assert document == Document(mode="fast", named={"Red": Section(1.0, "Cam")})
    assert type(document.named["Red"].size) is float


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dry-run = true", Document(dry_run=True)),
        ('files = "a.csv"', Document(files=("a.csv",))),
        ('columns = ["x"]', Document(columns={"x": "x"})),
        ("listed.size = 2", Document(listed=(Section(2.0),))),
    ],
)
def test_shorthand_is_accepted_only_if_allowed(text, expected):
    assert decode_text(text, allow_shorthand=True) == expected
    with pytest.raises(DeepsymError):
        decode_text(text)


@pytest.mark.parametrize(
    ("text", "expected_prefix"),
    [
        ('dry_run = "false"', "dry_run must be true or false"),
        ("named.a.size = nan", "named.a.size must be a finite number"),
        ("named.a.size = 1" + "0" * 400, "named.a.size must be a finite number"),
        ("named.a = {size = 1, source = true}", "named.a.source must be a whole number"),
        ("named.a = {}", "named.a.size is missing"),
        ("named.a = 1", "named.a must be a section"),
        ("named.a.size = -1", "[named.a] size is negative"),
        ("listed = [{size = 1, SIZE = 2}]", "listed.size is given twice"),
        ("listed = [{sise = 1}]", "unknown key listed.sise"),
        ("columns.x = 1", "columns.x must be text"),
    ],
    ids=lambda text: text[:30],
)
def test_an_error_starts_with_its_dotted_key(text, expected_prefix):
    with pytest.raises(DeepsymError) as raised:
        decode_text(text)
    assert str(raised.value).startswith(expected_prefix)
