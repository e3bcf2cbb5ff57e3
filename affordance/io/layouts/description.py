"""The records of a description: the TOML file that gives the layout of a user's log files.

The fields are the TOML keys, which docs/logs.md documents.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from affordance.io.standard.steps import compute_natural_sort_key
from affordance.io.tables.delimited import Dialect
from affordance.io.tables.sources import concatenate_tables, expand_glob, read_table
from affordance.io.tables.table import Table
from affordance.io.tables.times import Unit
from planner.core.errors import DeepsymError

FeatureColumns = dict[str, str]
"""The column name by feature name."""

_SEPARATOR_ALIASES = {"whitespace": " ", "space": " ", "tab": "\t", "\\t": "\t"}


@dataclass(frozen=True, kw_only=True)
class FileSource:
    """Glob patterns of table files, and the options for parsing them."""

    files: tuple[str, ...]
    columns: tuple[str, ...] = ()
    separator: str | None = None
    decimal: Literal[".", ","] | None = None

    def find_paths(self, base_directory: Path) -> list[Path]:
        """Return the paths that `files` matches, in natural order."""
        paths: set[Path] = set()
        for pattern in self.files:
            paths.update(expand_glob(pattern.replace("\\", "/"), base_directory))
        if not paths:
            raise DeepsymError("`files` names no file")
        return sorted(paths, key=lambda path: compute_natural_sort_key(str(path)))

    def read_tables(
        self,
        base_directory: Path,
        required_columns: Iterable[str | None],
        optional_columns: Iterable[str] = (),
    ) -> Table:
        """Read all files into one table.

        Args:
            base_directory: The directory that relative patterns start from.
            required_columns: Columns that every file must have. The result uses this spelling.
                None is skipped.
            optional_columns: Further names by which to recognize the header line.
        """
        names = [name for name in required_columns if name is not None]
        separator = _SEPARATOR_ALIASES.get(self.separator or "", self.separator)
        if separator is not None and len(separator.encode()) != 1:
            raise DeepsymError(
                f'`separator` is one character, "tab" or "whitespace", not {separator!r}'
            )
        dialect = Dialect([*names, *optional_columns], self.columns, separator)
        paths = self.find_paths(base_directory)
        tables = [read_table(path, dialect).match_column_case(names) for path in paths]
        table = concatenate_tables(tables)
        if not len(table):
            raise DeepsymError(f"{table.source} has no rows")
        return replace(table, decimal=self.decimal)


@dataclass(frozen=True, kw_only=True)
class FeatureFileSource(FileSource):
    """Files whose columns hold features."""

    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MetadataTable(FeatureFileSource):
    """A `[side]` section: static features by object name."""

    object: str = "object"


@dataclass(frozen=True, kw_only=True)
class IntervalTable(FileSource):
    """The `[intervals]` section: one row per skill execution."""

    start: str = "start"
    end: str | None = None
    episode: str | None = None


@dataclass(frozen=True)
class ArgumentConfig:
    """An `[action.arguments.NAME]` section: the discretization of one numeric argument."""

    column: str | None = None
    position: int | None = None
    skills: tuple[str, ...] = ()
    values: tuple[float, ...] | dict[str, float] = ()
    bins: int | None = None
    period: float | None = None


@dataclass(frozen=True)
class ActionConfig:
    """The `[action]` section."""

    column: str | None = None
    skill: str | None = None
    topic: str | None = None
    repeats: Literal["same", "new"] | None = None
    objects: tuple[str, ...] | None = None
    codes: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, ArgumentConfig] = field(default_factory=dict)


@dataclass(frozen=True)
class ObjectMapping:
    """An `[objects.KEY]` section. The key is the object's name, unless `name` gives a column."""

    name: str | None = None
    name_as: str | None = None
    features: FeatureColumns = field(default_factory=dict)
    before: FeatureColumns = field(default_factory=dict)
    after: FeatureColumns = field(default_factory=dict)
    effects: FeatureColumns = field(default_factory=dict)
    relative_to: str | None = None
    offset_from: str | None = None
    frame: str | None = None

    @property
    def feature_columns(self) -> list[tuple[str, str]]:
        """All (feature, column) pairs."""
        groups = (self.features, self.before, self.after, self.effects)
        return [pair for group in groups for pair in group.items()]


@dataclass(frozen=True, kw_only=True)
class LogConfig(FeatureFileSource):
    """The top level of a description."""

    layout: Literal["steps", "trials", "series", "bag"] = "steps"
    episode: str | None = None
    step: str | None = None
    object: str | None = None
    time: str | None = None
    time_unit: Unit | None = None
    facts: str | None = None
    features: FeatureColumns = field(default_factory=dict)
    pattern: str | None = None
    angles: Literal["degrees", "radians"] | None = None
    up: str | tuple[float, ...] | None = None
    cut_off: bool = False
    idle: Literal["settle", "reset"] = "settle"
    world: str | None = None
    frames: tuple[str, ...] = ()
    tf_topics: tuple[str, ...] = ()
    message_definitions: tuple[str, ...] = ()
    clock: Literal["recorded", "header"] = "recorded"
    rate: float | None = None
    stale: float = 1.0
    action: ActionConfig = ActionConfig()
    objects: dict[str, ObjectMapping] = field(default_factory=dict)
    side: tuple[MetadataTable, ...] = ()
    intervals: IntervalTable | None = None

    @property
    def action_column(self) -> str | None:
        """The column or message field with the skill's name, or None if the skill is constant."""
        if self.action.skill:
            return None
        return self.action.column or ("data" if self.action.topic else "action")

    @property
    def action_columns(self) -> list[str]:
        """The columns of the skill, of its objects and of its numeric arguments."""
        columns = [self.action_column] if self.action_column else []
        columns += [name for name in self.action.objects or () if name not in self.objects]
        for name, argument in self.action.arguments.items():
            if argument.position is None:
                columns.append(argument.column or name)
        return columns

    @property
    def object_columns(self) -> list[str]:
        """The columns that `objects` refers to, for names and for features."""
        mappings = self.objects.values()
        columns = [mapping.name for mapping in mappings if mapping.name]
        columns += [column for mapping in mappings for _, column in mapping.feature_columns]
        return columns


def filter_by_patterns(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Return the names that match a pattern, ignoring case. The wildcards are `*` and `?`."""
    globs = [pattern.lower().replace("[", "[[]") for pattern in patterns]
    return [name for name in names if any(fnmatchcase(name.lower(), glob) for glob in globs)]


def find_declared_columns(table: Table, patterns: Iterable[str]) -> list[str]:
    """Return the columns that the patterns of `ignore` or `categories` match.

    A pattern without a wildcard must name a column, so that a typo raises an error.
    """
    resolved_patterns = [
        pattern if "*" in pattern or "?" in pattern else table.resolve_column(pattern)
        for pattern in patterns
    ]
    return filter_by_patterns(table.columns, resolved_patterns)
