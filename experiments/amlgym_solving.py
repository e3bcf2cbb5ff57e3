"""Problems solved on AMLGym's domains by operators learned from its traces: ours and SAM's.

pip install --no-deps --target DIRECTORY amlgym n-sam==1.3.1 pddl-plus-parser==3.14.7 anytree
python -m experiments.amlgym_solving DIRECTORY

Both use Fast Downward with the same time limit, and every plan is validated in the true domain.
"""

import argparse
import contextlib
import importlib
import re
import subprocess
import sys
import tempfile
import types
from collections import Counter
from pathlib import Path

import up_fast_downward
from plado.parser import parse, parse_and_normalize
from plado.semantics.applicable_actions_generator import ApplicableActionsGenerator
from plado.semantics.goal_checker import GoalChecker
from plado.semantics.successor_generator import SuccessorGenerator
from plado.semantics.task import Task

import deepsym

TIMEOUT_SECONDS = 30


def extract_atoms(text):
    return [tuple(body.split()) for body in re.findall(r"\(([^():]+)\)", text.lower())]


def parse_files(parser, domain_path, problem_path):
    """Apply a plado `parser`, without the problem's requirements, which plado rejects."""
    problem_text = re.sub(r"\(:requirements[^)]*\)", "", problem_path.read_text())
    with tempfile.NamedTemporaryFile("w") as file:
        print(problem_text, file=file, flush=True)
        return parser(str(domain_path), file.name)


def build_scene(domain_path, problem_path, facts):
    """Return a scene with the problem's objects and `facts`. Types become facts too."""
    domain, problem = parse_files(parse, domain_path, problem_path)
    parent_types = {item.name: item.parent_type_name for item in domain.types}
    objects = (*domain.constants, *problem.objects)
    type_facts = []
    for item in objects:
        type_name = item.type_name
        while type_name not in (None, "object"):
            type_facts.append((f"{type_name}-type", item.name))
            type_name = parent_types.get(type_name)
    return {**{item.name: {} for item in objects}, "@facts": facts + type_facts}


def encode_action(action):
    """A skill's arguments must differ, so the pattern of repeats becomes part of its name."""
    skill, *arguments = action
    objects = list(dict.fromkeys(arguments))
    indices = [str(objects.index(argument)) for argument in arguments]
    return ("~".join([skill, *indices]), *objects)


def decode_action(action):
    """Invert `encode_action`."""
    skill, *indices = action[0].split("~")
    return (skill, *(action[1 + int(index)] for index in indices))


def read_episode(domain_path, problem_path, trace_path):
    all_lines = trace_path.read_text().splitlines()
    lines = [line for line in all_lines if line.startswith(("(:state", "(:action"))]
    static_scene = build_scene(domain_path, problem_path, [])
    scenes = [
        {**static_scene, "@facts": static_scene["@facts"] + extract_atoms(line)}
        for line in lines[::2]
    ]
    actions = [encode_action(extract_atoms(line)[0]) for line in lines[1::2]]
    return deepsym.Episode(scenes, actions)


def plan_with_deepsym(model, domain_path, problem_path):
    problem_text = problem_path.read_text().lower()
    initial_text, goal_text = re.split(r"\(:goal", problem_text.partition("(:init")[2])
    goal = " ".join(f"({' '.join(atom)})" for atom in extract_atoms(goal_text))
    scene = build_scene(domain_path, problem_path, extract_atoms(initial_text))
    try:
        plan = model.plan(scene, f"(and {goal})")
    except deepsym.DeepsymError:
        return None
    return [decode_action(action) for action in plan.actions] if plan.found else None


def plan_with_sam(domain_text, problem_path):
    driver = Path(up_fast_downward.__file__).parent / "downward" / "fast-downward.py"
    options = ["--overall-time-limit", f"{TIMEOUT_SECONDS}s", "--alias", "lama-first"]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "domain").write_text(domain_text)
        command = [sys.executable, driver, *options, "domain", problem_path]
        subprocess.run(command, cwd=directory, capture_output=True)
        plan_path = Path(directory, "sas_plan")
        if not plan_path.exists():
            return None
        return extract_atoms(plan_path.read_text().partition(";")[0])


def validate_plan(domain_path, problem_path, actions):
    """Return "solved", "unsolved" if there is no plan, or "false" if the plan is invalid."""
    if actions is None:
        return "unsolved"
    task = Task(*parse_files(parse_and_normalize, domain_path, problem_path))
    list_applicable = ApplicableActionsGenerator(task)
    list_successors = SuccessorGenerator(task)
    state = task.initial_state
    for action in actions:
        applicable = {
            (task.actions[index].name, *(task.objects[term] for term in terms)): (index, terms)
            for index, terms in list_applicable(state)
        }
        if action not in applicable:
            return "false"
        state = list_successors(state, applicable[action])[0][0]
    return "solved" if GoalChecker(task)(state) else "false"


def load_sam_learner(directory):
    """Import AMLGym's adapter alone. Importing its package would import every other learner."""
    sys.path.append(str(directory))
    sys.modules["amlgym.algorithms"] = types.ModuleType("amlgym.algorithms")
    sys.modules["amlgym.algorithms"].__path__ = [str(directory / "amlgym" / "algorithms")]
    return importlib.import_module("amlgym.algorithms.SAM").SAM()


def compare_learners(sam, root, name, problem_count):
    """Return each learner's counts of `validate_plan` results on the domain `name`."""
    domain_path = root / "domains" / f"{name}.pddl"
    problem_paths = sorted(root.glob(f"problems/learning/{name}/*"))
    trace_paths = sorted(root.glob(f"trajectories/learning/{name}/*"))
    # A few problem files are empty, so their traces have no types. Neither learner gets those.
    pairs = [
        (problem_path, trace_path)
        for problem_path, trace_path in zip(problem_paths, trace_paths, strict=True)
        if problem_path.stat().st_size
    ]
    model = deepsym.learn(deepsym.Log.of(read_episode(domain_path, *pair) for pair in pairs))
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        sam_domain = sam.learn(str(domain_path), [str(trace_path) for _, trace_path in pairs])

    test_paths = sorted(root.glob(f"problems/solving/{name}/*"))
    test_paths = [path for path in test_paths if path.stat().st_size][:problem_count]
    counts = {"deepsym": Counter(), "SAM": Counter()}
    for path in test_paths:
        plans = {
            "deepsym": plan_with_deepsym(model, domain_path, path),
            "SAM": plan_with_sam(sam_domain, path),
        }
        for learner, actions in plans.items():
            counts[learner][validate_plan(domain_path, path, actions)] += 1
    return counts


def print_counts(name, counts):
    print(name, {learner: dict(counter) for learner, counter in counts.items()}, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("domains", nargs="*")
    parser.add_argument("--problems", type=int, default=10, help="of each domain")
    args = parser.parse_args()
    directory = args.directory.absolute()
    sam = load_sam_learner(directory)
    root = directory / "amlgym" / "benchmarks"
    totals = {"deepsym": Counter(), "SAM": Counter()}
    for name in args.domains or sorted(path.name for path in root.glob("trajectories/learning/*")):
        counts = compare_learners(sam, root, name, args.problems)
        print_counts(name, counts)
        totals = {learner: totals[learner] + counts[learner] for learner in totals}
    print_counts("all", totals)


if __name__ == "__main__":
    main()
