"""A run's scores as text for the terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from ..core.storage import read_typed
from ..metrics.results import Agreement, Results
from ..metrics.scores import LabelMetrics


def plain_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """A title on the left of each row, and figures on the right. No label is read as a number."""
    sides = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(
        rows, header, "plain", colalign=sides, disable_numparse=True, preserve_whitespace=True
    )


def summary(run: Path) -> str:
    if (run / "metrics.json").exists():
        place = f"The model, predictions, metrics and report.html are in {run}"
        return f"{scores_text(Results.load(run))}\n{place}"
    path, name = run / "agreement.json", shlex.quote(str(run))
    lines = [read_typed(path, Agreement.model_validate_json).text] if path.exists() else []
    lines += [
        f"The model is in {run}. It has no score, as no held-out turn has a gold label.",
        f"  To label a file:  prc-emo predict {name} FILE -o labelled.xlsx",
        f"  To get a score:   prc-emo suggest {name} FILE -n 200 -o sheet.xlsx, and fill that in",
    ]
    return "\n".join(lines)


def scores_text(results: Results) -> str:
    test, error = results.test, results.test.calibration_error
    splits = {
        "dev": results.dev,
        "test": test,
        f"test, always {test.majority.label}": test.majority,
    }
    overall = [
        [title, *(f"{100 * row[m]:.2f}" for m in results.shown)]
        for title, row in splits.items()
        if row
    ]
    by_label = [
        [label, *(f"{100 * x:.2f}" for x in (row.precision, row.recall, row.f1)), row.support]
        for label, row in test.per_class.items()
    ]
    lines = [
        plain_table(["", *results.shown], overall),
        *results.overlap_notes,
        "",
        plain_table(["test, by label", *LabelMetrics.model_fields], by_label),
        "",
    ]
    if error:
        lines += [
            f"Calibration error on test: {100 * error['before']:.1f} before and "
            f"{100 * error['after']:.1f} after the temperature of {results.temperature:.2f}."
        ]
    if results.saw_later_turns:
        seen = ", ".join(part for part, saw in results.saw_later_turns.items() if saw)
        lines += [f"Later turns were seen by: {seen}." if seen else "No input saw later turns."]
    return "\n".join(lines)
