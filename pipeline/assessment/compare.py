"""`prc-emo compare`: whether the difference between two runs is more than chance."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import UserError
from ..core.settings import Section
from ..core.storage import RECIPE, digest
from ..data.emotions import synonyms
from ..data.spreadsheet import write_table
from ..inference.output import TABLE_SUFFIXES, check_name
from ..metrics.bootstrap import Estimate, Run, difference, mean_over_seeds
from ..metrics.predictions import FILES, Prediction, load_predictions
from ..metrics.results import Results
from ..metrics.scores import METRIC_NAMES
from ..recipes.files import load_recipe

EXAMPLES = 5


def compare(first: Path, second: Path, split: str, metric: str | None, output: Path | None) -> str:
    """Each side is a run, a folder that `score` wrote, or a folder with one run for each seed."""
    if output:
        check_name(output, [first, second], TABLE_SUFFIXES)
    sides = [_runs_in(folder, split) for folder in (first, second)]
    metric = metric or Results.load(sides[0][0]).metric
    if metric not in METRIC_NAMES:
        raise UserError(f'"{metric}" is not one of {", ".join(METRIC_NAMES)}.')
    a, b, note = _on_common_turns(*([load_predictions(r, split) for r in side] for side in sides))
    gap = Estimate.of(difference(a, b, metric))
    dialogues = len({row.dialogue_id for row in a[0]})
    lines = [f"{METRIC_NAMES[metric]} on {split}, with 95% intervals over {dialogues} dialogues"]
    lines += note
    for name, folder, runs in (("A", first, a), ("B", second, b)):
        seeds = f" (mean of {len(runs)} runs)" if len(runs) > 1 else ""
        lines.append(
            f"{name}      {Estimate.of(mean_over_seeds(runs, metric)).text()}  {folder}{seeds}"
        )
    lines.append(f"B - A  {gap.text('+')}")
    if gap.low <= 0 <= gap.high:
        lines.append("The interval includes 0: these data do not show a difference.")
    else:
        lines.append(f"The interval excludes 0: {'B' if gap.low > 0 else 'A'} scores higher.")
    if min(len(a), len(b)) == 1:
        lines.append("With one run on a side, the interval leaves out the spread between seeds.")
    if len(a) == len(b) == 1:
        changes = _changes(a[0], b[0])
        lines += _examples(changes, "fixes") + _examples(changes, "breaks")
        if output:
            write_table(output, changes)
    elif output:
        raise UserError(
            "-o lists the turns on which two single runs differ. Name one on each side."
        )
    return "\n".join(lines)


def _on_common_turns(a: Sequence[Run], b: Sequence[Run]) -> tuple[list[Run], list[Run], list[str]]:
    """`score` leaves out what a model has learnt, so two sides can have different turns."""
    places = [{_place(row) for row in run} for run in (*a, *b)]
    common, most = set.intersection(*places), max(map(len, places))
    if 2 * len(common) < most:
        raise UserError("These runs were scored on different utterances or gold labels.")
    names = synonyms(tuple({name for row in a[0] for name in (row.label, str(row.gold))}))

    def kept(run: Run) -> Run:
        return [
            row.model_copy(
                update={k: names.get(v, v) for k in ("label", "gold") if (v := getattr(row, k))}
            )
            for row in run
            if _place(row) in common
        ]

    note = f"Only the {len(common):,} turns that both sides scored count, of {most:,}."
    return list(map(kept, a)), list(map(kept, b)), [note] * (len(common) < most)


def _place(row: Prediction) -> tuple[str, int, str]:
    return row.dialogue_id, row.turn, row.text


def _changes(a: Run, b: Run) -> list[dict[str, object]]:
    """The turns that just one side gets right."""
    other = {_place(row): row.label for row in b}
    return [
        row.model_dump(include={"dialogue_id", "turn", "speaker", "text", "gold"})
        | {"a": row.label, "b": label, "change": "fixes" if label == row.gold else "breaks"}
        for row in a
        if (row.label == row.gold) != ((label := other[_place(row)]) == row.gold)
    ]


def _examples(changes: list[dict[str, object]], kind: str) -> list[str]:
    found = [row for row in changes if row["change"] == kind]
    shown = found[:: max(len(found) // EXAMPLES, 1)][:EXAMPLES]
    return [f"B {kind} {len(found):,} turns{', such as:' if found else '.'}"] + [
        f"  {str(row['text'])[:70]!r}: {row['a']} -> {row['b']}" for row in shown
    ]


def _runs_in(folder: Path, split: str) -> list[Path]:
    if split not in FILES:
        raise UserError(f'The split is dev or test, not "{split}".')
    files = sorted(folder.glob(FILES[split])) or sorted(folder.glob(f"*/{FILES[split]}"))
    if not files:
        raise UserError(f"{folder} holds no evaluated run: there is no {FILES[split]} in it.")
    runs = [file.parent for file in files]
    if runs[1:] and len(set(map(_settings, runs))) > 1:
        raise UserError(f"The runs in {folder} differ in more than their seed.")
    return runs


def _settings(run: Path) -> str:
    if not (run / RECIPE).exists():
        return ""  # `score` wrote it
    recipe = load_recipe(str(run / RECIPE))
    return digest([part.fingerprint_values() for _, part in recipe if isinstance(part, Section)])
