"""A run's scores as text for the terminal."""

from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from ..metrics.results import Results
from ..metrics.scores import LabelMetrics


def plain_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A title on the left of each row, and figures on the right. No label is read as a number."""
    sides = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(
        rows, header, "plain", colalign=sides, disable_numparse=True, preserve_whitespace=True
    )


def summary(run: Path) -> str:
    results = Results.load(run)
    test, error = results.test, results.test.calibration_error
    splits = {
        "dev": results.dev,
        "test": test,
        f"test, always {test.majority.label}": test.majority,
    }
    overall = [
        [title, *(f"{100 * row[m]:.2f}" for m in results.shown)] for title, row in splits.items()
    ]
    by_label = [
        [label, *(f"{100 * x:.2f}" for x in (row.precision, row.recall, row.f1)), row.support]
        for label, row in test.per_class.items()
    ]
    seen = [part for part, saw in results.saw_later_turns.items() if saw]
    lines = [
        plain_table(["", *results.shown], overall),
        *results.overlap_notes,
        "",
        plain_table(["test, by label", *LabelMetrics.model_fields], by_label),
        "",
        f"Calibration error on test: {100 * error['before']:.1f} before and "
        f"{100 * error['after']:.1f} after dev's temperature of {results.temperature:.2f}.",
        f"Later turns were seen by: {', '.join(seen)}." if seen else "No input saw later turns.",
        f"The model, predictions, metrics and report.html are in {run}",
    ]
    return "\n".join(lines)
