"""A parser for plan files: deepsym's format, and other planners' output for the exported PDDL."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from planner.core.atoms import QUOTED_NAME_PATTERN, Action, format_atom, parse_atom
from planner.core.errors import DeepsymError
from planner.core.names import GOAL_ACTION, PddlNames, resolve_name
from planner.core.operators import Domain, Operator

MAX_FILE_BYTES = 10_000_000
MAX_STEP_LENGTH = 2_000
"""In characters."""

_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_STEP = re.compile(
    rf"(?:(?:step\s+)?(?P<time>{_NUMBER_PATTERN})\s*:\s*)?"  # An optional timestamp.
    r"(?P<step>.*?)"
    rf"(?:\[{_NUMBER_PATTERN}\]|(?<=\s)\(\d+\))?",  # An optional duration or cost.
    re.IGNORECASE,
)
_TEXT_BEFORE_COMMENT = re.compile(rf"(?:{QUOTED_NAME_PATTERN}|[^;])*")
_POPF_PLAN_LINE = re.compile(rf";|{_NUMBER_PATTERN}:")
_POPF_FINAL_HEADERS = (";;;; Solution Found", ";;;; Post-hoc optimised solution")
_POPF_ANYTIME_HEADER = "; Plan found with metric"
_POPF_FAILURE = ";; Problem unsolvable!"


def read_plan(path: str | Path, domain: Domain, objects: Iterable[str]) -> tuple[Action, ...]:
    """Return the actions in the file `path`, ordered by timestamp.

    Each line is a PDDL action of any dialect with all its parameters, or a skill with its
    arguments.

    Raises:
        DeepsymError: The file is unreadable or malformed, or has an unknown name.
    """
    lines = _read_text(path).splitlines()
    parser = _StepParser.from_domain(domain, objects)
    exact_actions = [parser.match_exact_action(line) for line in lines]
    # A name may contain any text, so only the other lines are searched for POPF's headers.
    header_candidates = [
        "" if action else line for line, action in zip(lines, exact_actions, strict=True)
    ]
    line_indices = _locate_popf_plan(header_candidates)
    if line_indices is None:
        if any(line.rstrip().endswith(_POPF_FAILURE) for line in header_candidates):
            raise DeepsymError(f"{path} holds no plan: POPF reports that the problem is unsolvable")
        line_indices = range(len(lines))

    timed_actions = []
    start_time = 0.0
    for index in line_indices:
        action = exact_actions[index]
        if action is None:
            try:
                start_time, action = parser.parse_line(lines[index], start_time)
            except DeepsymError as error:
                raise DeepsymError(f"{path}, line {index + 1}: {error}") from None
        if action is not None:
            timed_actions.append((start_time, action))
    return tuple(action for _, action in sorted(timed_actions, key=lambda step: step[0]))


def _read_text(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise DeepsymError(f"{path}: a plan file may have {MAX_FILE_BYTES:,} bytes at most")
        return content.decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DeepsymError(f"cannot read the plan {path} as UTF-8 text: {error}") from error


def _locate_popf_plan(lines: Sequence[str]) -> range | None:
    """Return the line indices of the last plan in POPF's output, or None without a POPF header.

    A header may follow the search trace on the same line. In anytime mode the trace resumes after
    each plan, with the line ` * All goal deadlines ...`.
    """
    for index in reversed(range(len(lines))):
        if any(header in lines[index] for header in _POPF_FINAL_HEADERS):
            return range(index + 1, len(lines))
        if _POPF_ANYTIME_HEADER in lines[index]:
            end_index = index + 1
            while end_index < len(lines) and _POPF_PLAN_LINE.match(lines[end_index]):
                end_index += 1
            return range(index + 1, end_index)
    return None


def _strip_comment(line: str) -> str:
    """Return `line` without its comment. In the prefix form, a quoted `;` starts none."""
    text = line.partition(";")[0].strip()
    if not text.startswith("("):
        return text
    match = _TEXT_BEFORE_COMMENT.match(line[: MAX_STEP_LENGTH + 1])
    return max(text, match[0].strip(), key=len) if match else text


@dataclass(frozen=True)
class _StepParser:
    """Resolves the names in a plan's steps.

    Attributes:
        skills: The arity of each skill.
        operators: The operator of each PDDL action name, in any dialect.
        pddl_objects: The PDDL name of each object.
    """

    skills: Mapping[str, int]
    operators: Mapping[str, Operator]
    pddl_objects: Mapping[str, str]

    @classmethod
    def from_domain(cls, domain: Domain, objects: Iterable[str]) -> "_StepParser":
        names = PddlNames.from_domain(domain, objects)
        operators = {
            action_name: operator
            for index, operator in enumerate(domain.operators)
            if not operator.is_no_op
            for action_name in (names.operators[index], *names.outcomes[index])
        }
        return cls(domain.skills, operators, names.objects)

    def match_exact_action(self, line: str) -> Action | None:
        """Return the action if `line` is exactly a skill and its objects, under the user's names.

        This takes precedence over all other syntax, which a name may resemble: a comment, a
        timestamp, or the PDDL name of another action or object.
        """
        if line.startswith("("):
            return self._match_prefix_form(line)
        candidates = [
            (skill, *arguments)
            for skill, arity in self.skills.items()
            if line.startswith(f"{skill}(") and line.endswith(")")
            for arguments in self._split_arguments(line[len(skill) + 1 : -1], arity)
        ]
        return candidates[0] if len(candidates) == 1 else None

    def parse_line(self, line: str, previous_time: float) -> tuple[float, Action | None]:
        """Return the timestamp, by default `previous_time`, and the action, if `line` has one."""
        text = _strip_comment(line)
        if len(text) > MAX_STEP_LENGTH:
            raise DeepsymError(f"a step may have {MAX_STEP_LENGTH:,} characters at most")
        match = _STEP.fullmatch(text)
        if not text or not match:
            return previous_time, None
        step = match["step"].strip()
        action = self.match_exact_action(step) or self._resolve_step(step)
        return float(match["time"] or previous_time), action

    def _match_prefix_form(self, line: str) -> Action | None:
        try:
            action = parse_atom(line)
        except DeepsymError:
            return None
        skill, *arguments = action
        is_known_skill = self.skills.get(skill) == len(arguments)
        has_known_objects = all(name in self.pddl_objects for name in arguments)
        is_exact = is_known_skill and has_known_objects and format_atom(action) == line
        return action if is_exact else None

    def _split_arguments(self, text: str, arity: int) -> Iterator[tuple[str, ...]]:
        """Yield each parse of `text` as `arity` object names joined by a comma and a space."""
        if arity == 0 and not text:
            yield ()
        elif arity == 1 and text in self.pddl_objects:
            yield (text,)
        elif arity > 1:
            for name in self.pddl_objects:
                prefix = f"{name}, "
                if text.startswith(prefix):
                    for other_names in self._split_arguments(text[len(prefix) :], arity - 1):
                        yield (name, *other_names)

    def _resolve_step(self, step: str) -> Action | None:
        """Return the skill and its arguments, or None for the auxiliary goal action."""
        head, *terms = parse_atom(step if "(" in step else step.split())
        if head.lower() == GOAL_ACTION:
            return None
        operator = self.operators.get(head.lower())
        if operator and len(terms) == len(operator.parameters):
            objects = [self._resolve_pddl_object(term) for term in terms]
            return (operator.skill, *objects[: operator.arity])
        objects = [resolve_name(term, self.pddl_objects, "object") for term in terms]
        action_names = {name: name for name in (*self.skills, *self.operators)}
        name = resolve_name(head, action_names, "action")
        arity = self.skills[name] if name in self.skills else len(self.operators[name].parameters)
        if len(objects) != arity:
            raise DeepsymError(f"{name} takes {arity} object(s), not {len(objects)}")
        return (name, *objects)

    def _resolve_pddl_object(self, term: str) -> str:
        """PDDL ignores case, so `A` in a PDDL action is the object `a` even if another is `A`."""
        for name, pddl_name in self.pddl_objects.items():
            if pddl_name == term.lower():
                return name
        return resolve_name(term, self.pddl_objects, "object")
