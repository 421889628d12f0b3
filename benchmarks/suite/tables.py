"""The results, and two sets of them side by side, as Markdown."""

from collections.abc import Callable
from typing import Any

from benchmarks.suite.results import Part, Results
from benchmarks.suite.rows import Row
from benchmarks.timing import Timing, markdown_table
from esnfault.errors import require

QUICK = "Quick run: the sizes are tiny, so the figures say nothing about speed or the targets."


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f}{unit}" if abs(value) >= 100 else f"{value:.3g}{unit}"


def duration(taken: Timing | None) -> str:
    if taken is None:
        return ""
    scale, unit = (1, " s") if taken.median >= 1 else (1e3, " ms")
    spread = f" ({number(taken.fastest * scale)} to {number(taken.slowest * scale)})"
    return number(taken.median * scale, unit) + spread * (taken.fastest < taken.slowest)


def _ours(row: Row) -> str:
    return duration(row.ours) if row.amount is None else number(row.amount, f" {row.unit}")


def _target(row: Row) -> str:
    if row.met is None or row.figure is None:
        return ""
    unit = f" {row.figure[1]}" if row.ratio is None else "x"
    if row.at_least is not None:
        return f"at least {number(row.at_least, unit)}"
    return f"at most {number(row.at_most, unit)}"


def _verdict(row: Row) -> str:
    return {True: "met", False: "**missed**", None: ""}[row.met]


COLUMNS: dict[str, Callable[[Row], str]] = {
    "what": lambda row: row.name,
    "esnfault": _ours,
    "against": lambda row: duration(row.other),
    "ratio": lambda row: number(row.ratio, "x"),
    "peak memory": lambda row: number(row.peak_mb, " MB"),
    "target": _target,
    "verdict": _verdict,
    "note": lambda row: row.note.replace("|", "\\|"),
}


def section(name: str, part: Part, quick: bool) -> str:
    columns = {title: [cell(row) for row in part.rows] for title, cell in COLUMNS.items()}
    if quick:
        del columns["verdict"]
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    table = markdown_table(list(columns), zip(*columns.values(), strict=True))
    return f"## {name}{' (quick: tiny sizes)' * quick}\n\n{part.about}\n\n{table}"


def report(results: Results) -> str:
    verdicts = [row.met for part in results.parts.values() for row in part.rows]
    count = f"Targets met: {verdicts.count(True)}. Missed: {verdicts.count(False)}."
    blocks = [f"# Benchmarks: a {results.kind}", QUICK if results.quick else count]
    blocks.append(_environments(results))
    for name, part in results.parts.items():
        blocks.append(section(name, part, results.quick))
        if any(row.point for row in part.rows):
            blocks.append(f"![How the time and memory of the {name} grow]({name}.png)")
    return "\n\n".join(blocks) + "\n"


def comparison(a: Results, b: Results) -> str:
    """Rows are matched by part and name, and a name holds its row's size."""
    require(a.quick == b.quick, "a quick run cannot be compared with a full one")
    old, new = (
        {(name, row.name): row for name, part in each.parts.items() for row in part.rows}
        for each in (a, b)
    )
    lines = [
        [*key, *_side_by_side(old.get(key, Row("")), new.get(key, Row("")), a.quick)]
        for key in old | new
    ]
    header = ["part", "what", "A", "B", "B / A", "peak memory, A to B", "change"]
    sides = [
        f"{name}: a {each.kind}\n\n{_environments(each)}" for name, each in (("A", a), ("B", b))
    ]
    return "\n\n".join([*[QUICK] * a.quick, *sides, markdown_table(header, lines)])


def _side_by_side(a: Row, b: Row, quick: bool) -> list[str]:
    if not (a.figure and b.figure):
        return [_ours(a) or "not measured", _ours(b) or "not measured", "", "", ""]
    ratio = number(b.figure[0] / a.figure[0], "x") if a.figure[0] else ""
    peaks = " to ".join(number(row.peak_mb, " MB") for row in (a, b) if row.peak_mb is not None)
    changes = []
    if a.ours and b.ours and not quick:
        changes += ["faster"] * (b.ours.slowest < a.ours.fastest)
        changes += ["slower"] * (b.ours.fastest > a.ours.slowest)
    if a.met != b.met and not quick:
        changes.append(f"now {_verdict(b)}")
    return [_ours(a), _ours(b), ratio, peaks, ", ".join(changes)]


def _environments(results: Results) -> str:
    measured_with: dict[str, list[str]] = {}
    for name, part in results.parts.items():
        measured_with.setdefault(_described(part.environment), []).append(name)
    return "\n".join(f"- {', '.join(names)}: {text}" for text, names in measured_with.items())


def _described(environment: dict[str, Any]) -> str:
    hardware = ", ".join(filter(None, (environment[key] for key in ("gpu", "cpu", "system"))))
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    return f"{hardware}; {environment['threads']} of {environment['cores']} threads; {versions}"
