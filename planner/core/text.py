"""Formatting of counts, lists and tables as plain text."""

import textwrap
from collections.abc import Iterable, Sequence

LINE_WIDTH = 110


def format_count(number: int, noun: str) -> str:
    """Return, for example, "1 step" or "1,200 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def join_with_and(parts: Sequence[str]) -> str:
    """Return, for example, "a, b and c"."""
    leading_parts = ", ".join(parts[:-1])
    return " and ".join(filter(None, [leading_parts, *parts[-1:]]))


def format_bullet_list(title: str, items: Sequence[str]) -> str:
    """Return `title` followed by one bullet for each item, or "" if there are no items."""
    if not items:
        return ""
    bullets = [wrap_text(f"- {item}", "  ") for item in items]
    return "\n".join([title, *bullets])


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `header` and `rows` in left-aligned columns."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def wrap_text(text: str, indent: str) -> str:
    """Wrap `text` to `LINE_WIDTH`, with continuation lines indented four spaces past `indent`."""
    return textwrap.fill(
        text,
        LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}    ",
        break_on_hyphens=False,
        break_long_words=False,
    )
