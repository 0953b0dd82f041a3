"""A run's scores as text for the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..storage import read_json


def overlap_lines(metrics: Mapping[str, Any]) -> list[str]:
    """What must stand beside a score of dialogues that training has too."""
    return [
        f"{found['dialogues']:,} {split} dialogues, with {found['utterances']:,} of the "
        f"{metrics[split]['utterances']:,} utterances, are copies, beginnings or continuations of "
        f"training dialogues, which flatters the {split} score."
        for split in ("dev", "test")
        if (found := metrics[split].get("overlap")) and found["dialogues"]
    ]


def summary(run: Path) -> str:
    metrics = read_json(run / "metrics.json")
    names = list(dict.fromkeys([metrics["metric"], "weighted_f1", "accuracy", "macro_f1"]))
    test = metrics["test"]
    rows = {
        "dev": metrics["dev"],
        "test": test,
        f"test, always {test['majority']['label']}": test["majority"],
    }
    width = max(map(len, [*rows, *test["per_class"]]))
    lines = [" " * width + "".join(f"  {name}" for name in names)]
    for title, row in rows.items():
        cells = "".join(f"{100 * row[name]:{len(name) + 2}.2f}" for name in names)
        lines.append(f"{title:{width}}{cells}")
    lines += overlap_lines(metrics)
    lines += ["", f"{'test, by label':{width}}  precision  recall      f1  support"]
    for label, row in test["per_class"].items():
        lines.append(
            f"{label:{width}}{100 * row['precision']:11.2f}{100 * row['recall']:8.2f}"
            f"{100 * row['f1']:8.2f}{row['support']:9d}"
        )
    seen = [part for part, saw in metrics["saw_later_turns"].items() if saw]
    later = f"Later turns were seen by: {', '.join(seen)}." if seen else "No input saw later turns."
    error = {when: 100 * value for when, value in test["calibration_error"].items()}
    calibration = (
        f"Calibration error on test: {error['before']:.1f} before and {error['after']:.1f} after "
        f"dev's temperature of {metrics['temperature']:.2f}."
    )
    place = f"The model, predictions, metrics and report.html are in {run}"
    return "\n".join([*lines, "", calibration, later, place])
