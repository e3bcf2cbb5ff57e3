"""What replacing a saved model would lose: renames and updates, which learning again does not
restore.
"""

import re
from pathlib import Path

from affordance.abstraction.symbolic_model import SymbolicModel
from deepsym.storage.directory import MANIFEST, ModelDirectory
from planner.core.errors import DeepsymError

_COMPARISONS = "high|low|similar|different|greater|smaller|same"
_OUTCOMES = "works|fails|scatters|gives-.+|ends-.+"
_DISAMBIGUATION_SUFFIX = "(-[0-9a-f]{4})?"


def check_nothing_is_lost(
    output_directory: Path, base: ModelDirectory | None = None, renamed: SymbolicModel | None = None
) -> None:
    """Refuse to replace a model that holds renames or updates.

    Args:
        output_directory: Where a model is about to be saved.
        base: The saved model from which the new one derives. Replacing it, or a copy of it, loses
            nothing.
        renamed: The new model, if it is `base` with other names. Replacing an equal model loses
            nothing either.
    """
    if not (output_directory.expanduser() / MANIFEST).exists():
        return
    try:
        existing = ModelDirectory.open(output_directory)
        if base is not None and existing.checksums == base.checksums:
            return
        symbolic_model = existing.read("knowledge", SymbolicModel)
    except DeepsymError as error:
        raise DeepsymError(f"{error} with --force, which replaces it") from error
    if base is not None and renamed is not None and symbolic_model.domain == renamed.domain:
        memory_files = ("memory.json", "memory.safetensors")
        if all(existing.checksums.get(name) == base.checksums.get(name) for name in memory_files):
            return
    losses = []
    if len(symbolic_model.batch_ends) > 1:
        losses.append(f"{len(symbolic_model.batch_ends) - 1} update(s)")
    if has_renamed_predicates(symbolic_model):
        losses.append("renamed symbols")
    if losses:
        raise DeepsymError(
            f"{output_directory} holds a model with {' and '.join(losses)}, which replacing it "
            "would lose. Add to it "
            f"with `learn --update {output_directory}`, choose another directory with -o, or "
            "replace it with --force"
        )


def has_renamed_predicates(symbolic_model: SymbolicModel) -> bool:
    """Return whether any predicate has a name that learning would not have given it."""
    symbol_table, abstraction = symbolic_model.symbol_table, symbolic_model.abstraction
    symbols = [symbol for group in abstraction.fluents.list_mutex_groups() for symbol in group]
    symbols += abstraction.fluents.list_event_predicates()
    symbols += [indicator.spec for indicator in abstraction.indicators]
    patterns = {symbol.key: re.escape(symbol.name) for symbol in symbols}
    patterns |= dict.fromkeys(
        (linear_predicate.key for linear_predicate in abstraction.linear_predicates),
        _build_linear_predicate_name_pattern(symbolic_model),
    )
    for count in symbol_table.counters:
        base_name = re.escape(symbol_table.predicates[count.predicate].name)
        for minimum in range(1, count.max_count + 1):
            quantity = "something" if minimum == 1 else f"{minimum}-things"
            patterns[count.get_key(minimum)] = f"{quantity}-{base_name}|{base_name}-{quantity}"
    for key, predicate in symbol_table.predicates.items():
        pattern = patterns.get(key, ".*" if key.startswith("@") else re.escape(key))
        if not re.fullmatch(f"({pattern}){_DISAMBIGUATION_SUFFIX}", predicate.name, re.DOTALL):
            return True
    return False


def _build_linear_predicate_name_pattern(symbolic_model: SymbolicModel) -> str:
    """Return a regular expression for the names that `name_linear_predicates` generates.

    A model does not store them.
    """
    static_scaler = symbolic_model.abstraction.input_encoder.static_scaler
    features = "|".join(map(re.escape, sorted(set(static_scaler.column_features.tolist()))))
    categories = "|".join(
        re.escape(name.partition("=")[2]) for name in static_scaler.column_names if "=" in name
    )
    skills = "|".join(re.escape(tree.skill) for tree in symbolic_model.trees)
    patterns = (
        f"({_COMPARISONS})-({features})",
        f"({features})-({categories})(-or-({categories}))*",
        f"({skills})-(.+-)?({_OUTCOMES})",
    )
    return "|".join(patterns)
