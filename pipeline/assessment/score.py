"""`prc-emo score`: a run's metrics and report, for any model or system on any labelled file."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.storage import RECIPE, protect_inputs
from ..curriculum.wheel import Wheel
from ..data.columns import ABSENT
from ..data.dialogue import Dialogue, LabelSet, gold_labels, labelled_passages, plain_rows
from ..data.emotions import synonyms
from ..data.settings import Columns, Reading, SourceSettings
from ..data.source import read_dialogues, source_files
from ..evaluation.measure import measure, saw_later_turns
from ..evaluation.report import Scored
from ..inference.reading import Job, as_in_training
from ..metrics.predictions import Prediction
from ..metrics.results import LeftOut, Results
from ..recipes.files import load_recipe, source_settings
from .folder import OURS, check_folder, write_scores
from .learnt import Origin, learnt_turns

NO_ANSWER = "(no answer)"


def score(
    system: str,
    source: str,
    overrides: Sequence[str],
    output: Path,
    split: str | None,
    column: str | None,
) -> str:
    """`system` is a model, or a file with another system's predictions."""
    check_folder(output)
    for name in OURS:
        protect_inputs(output / name, [Path(system), Path(source)])
    if Path(system).is_file():
        scored = _of_predictions(system, column, source_settings(source, overrides), split)
    elif column:
        raise UserError(f"--column is for a file of predictions, and {system} is none.")
    else:
        scored = _of_model(Job.of(system, source, overrides), split)
    return write_scores(output, scored)


def _labelled(data: SourceSettings, split: str | None) -> list[Dialogue]:
    """The wanted split: by default test, if the source has splits, and otherwise everything."""
    if data.columns.label == ABSENT:  # as a model remembers it, if it was made without labels
        data = data.model_copy(update={"columns": data.columns.model_copy(update={"label": None})})
    dialogues = read_dialogues(data)
    held = {dialogue.split for dialogue in dialogues}
    split = split or ("test" if "test" in held else "all")
    if split != "all" and split not in held:
        known = ", ".join(sorted(filter(None, held | {"all"})))
        raise UserError(f'{data.path} has no split "{split}". --split can be: {known}.')
    found = [d for d in dialogues if d.targets and split in ("all", d.split)]
    if len({dialogue.id for dialogue in found}) < len(found):
        raise UserError(
            f"The ids of {data.path} start again in each split. Choose one with --split."
        )
    if not found:
        raise UserError(
            f"{data.path} has no gold label to score against. If a column has them, name it with "
            "data.columns.label=NAME."
        )
    return found


def _relabelled(dialogue: Dialogue, names: dict[str, str], out: set[int]) -> Dialogue:
    """A turn that loses its label stays as context."""
    turns = (
        replace(turn, label=None if index in out else names.get(str(turn.label)))
        for index, turn in enumerate(dialogue.turns)
    )
    return replace(dialogue, turns=tuple(turns))


def _comparable(
    dialogues: list[Dialogue], labels: LabelSet, origin: Origin | None
) -> tuple[list[Dialogue], LeftOut | None]:
    """Without the labels that the model cannot say, and those that it has learnt.

    The run's own test split stays whole, so that it gets the run's own score.
    """
    if origin and list(plain_rows(dialogues)) == list(plain_rows(origin.splits["test"])):
        return dialogues, None
    names, before = synonyms(labels), gold_labels(dialogues)
    learnt = learnt_turns(dialogues, origin.labelled() if origin else [])
    kept = [_relabelled(d, names, out) for d, out in zip(dialogues, learnt, strict=True)]
    unknown = Counter(label for label in before if label not in names)
    count = len(before) - unknown.total() - len(gold_labels(kept))
    left_out = LeftOut(learnt=count if origin else None, labels=dict(unknown.most_common()))
    if not gold_labels(kept):
        raise UserError(
            f"No turn is left to score. {' '.join(left_out.notes)} The model's labels are "
            f"{', '.join(labels)}; data.label_map can turn the file's into those."
        )
    return [dialogue for dialogue in kept if dialogue.targets], left_out


def _of_model(job: Job, split: str | None) -> Scored:
    origin, labels = Origin.of(job.folder), job.manifest.labels
    dialogues, left_out = _comparable(_labelled(job.data, split), labels, origin)
    from ..inference.recognizer import EmotionRecognizer

    with EmotionRecognizer(job.folder, job.changes) as recognizer:
        rows: list[Prediction] = list(recognizer.in_turns(lambda: labelled_passages(dialogues)))
    manifest, run = recognizer.manifest, origin and origin.run
    recipe = load_recipe(str(run / RECIPE)) if run and (run / RECIPE).is_file() else None
    wheel = Wheel(labels, recipe.curriculum.wheel if recipe else {})
    # With turns left out, what remains has nothing in common with training.
    train = origin.splits["train"] if origin and origin.training.utterances and not left_out else ()
    own = (
        run and not left_out and "threshold" not in job.changes and (run / "metrics.json").is_file()
    )
    results = Results(
        metric=origin.training.metric if origin else "weighted_f1",
        temperature=manifest.temperature,
        dev=Results.load(run).dev if run and own else None,
        test=measure(rows, dialogues, wheel, train, manifest.temperature),
        saw_later_turns=saw_later_turns(manifest),
        left_out=left_out,
    )
    return Scored(_title(job.data), manifest, results, rows, dialogues)


def _title(data: SourceSettings) -> str:
    return data.dataset or Path(str(data.path)).name


def _of_predictions(
    path: str, column: str | None, data: SourceSettings, split: str | None
) -> Scored:
    """A turn is matched by its dialogue's id and its text. One with no prediction is wrong."""
    dialogues = _labelled(data, split)
    labels = tuple(sorted(set(gold_labels(dialogues))))
    names, given = synonyms(labels), _given_labels(path, column, data, dialogues)
    rows = []
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            waiting = given.get((dialogue.id, turn.text))
            label = waiting.popleft() if waiting else None
            if turn.label:
                place: dict[str, Any] = {
                    "dialogue_id": dialogue.id,
                    "turn": index,
                    "speaker": turn.speaker,
                }
                said = names.get(label, label) if label else NO_ANSWER
                rows.append(
                    Prediction(
                        **place, text=turn.text, label=said, gold=turn.label, probabilities={}
                    )
                )
    if 2 * sum(row.label == NO_ANSWER for row in rows) > len(rows):
        raise UserError(
            f"{path} has no prediction for most labelled turns of {data.path}. It needs the same "
            "dialogue ids and texts, and its predictions in `label` or in the --column."
        )
    results = Results(
        metric="weighted_f1",
        temperature=1,
        dev=None,
        test=measure(rows, dialogues, Wheel(labels, {})),
        saw_later_turns={},
        left_out=LeftOut(learnt=None, labels={}),
    )
    return Scored(_title(data), Path(path).name, results, rows, dialogues)


def _given_labels(
    path: str, column: str | None, data: SourceSettings, scored: Sequence[Dialogue]
) -> dict[tuple[str, str], deque[str | None]]:
    """The other system's labels by dialogue and text, in order, since a text may be said twice."""
    if not column and any(map(Path(path).samefile, source_files(data))):
        raise UserError(f"{path} has the gold labels too. Name its predictions with --column.")
    own, reading = Columns(label=column or "label"), Reading(columns=data.columns)
    source = SourceSettings(path=path, columns=own, label_map=data.label_map, ids_restart=True)
    splits = {dialogue.split for dialogue in scored}
    found: dict[tuple[str, str], deque[str | None]] = defaultdict(deque)
    for dialogue in read_dialogues(as_in_training(source, reading)):
        if dialogue.split is None or dialogue.split in splits or None in splits:
            for turn in dialogue.turns:
                found[dialogue.id, turn.text].append(turn.label)
    return found
