"""`prc-emo score`: a run's metrics and report, for any model or system on any labelled file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.storage import protect_inputs
from ..curriculum.wheel import ANGLES, Wheel
from ..data.columns import ABSENT
from ..data.dialogue import (
    Dialogue,
    LabelSet,
    gold_labels,
    labelled_passages,
    load_split,
    plain_rows,
    wording,
)
from ..data.emotions import synonyms
from ..data.settings import Columns, Reading, SourceSettings
from ..data.source import read_dialogues, source_files
from ..data.spreadsheet import unguarded
from ..distillation.origin import Learnt, Origin
from ..evaluation.measure import measure, saw_later_turns
from ..evaluation.report import Scored
from ..inference.reading import Job, as_in_training
from ..metrics.predictions import Prediction
from ..metrics.results import LeftOut, Results
from ..metrics.scores import NO_ANSWER
from ..recipes.files import source_settings
from .folder import OURS, check_folder, title_of, write_scores
from .learnt import learnt_turns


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
    if origin and list(plain_rows(dialogues)) == list(plain_rows(load_split(origin.run, "test"))):
        return dialogues, None
    names, before = synonyms(labels), gold_labels(dialogues)
    known = origin.learnt(with_dev=True) if origin else Learnt([], complete=False)
    learnt = learnt_turns(dialogues, known.dialogues)
    kept = [_relabelled(d, names, out) for d, out in zip(dialogues, learnt, strict=True)]
    unknown = Counter(label for label in before if label not in names)
    count = len(before) - unknown.total() - len(gold_labels(kept))
    left_out = LeftOut(learnt=count, checked=known.complete, labels=dict(unknown.most_common()))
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
    manifest = recognizer.manifest
    wheel = Wheel(labels, origin.recipe.curriculum.wheel if origin and origin.recipe else {})
    train, dev = [], None
    if origin and not left_out:  # the run's own test split
        if origin.training.utterances:
            train = load_split(origin.run, "train")
        if "threshold" not in job.changes and (origin.run / "metrics.json").is_file():
            dev = Results.load(origin.run).dev
    results = Results(
        metric=origin.training.metric if origin else "weighted_f1",
        temperature=manifest.temperature,
        dev=dev,
        test=measure(rows, dialogues, wheel, train, manifest.temperature),
        saw_later_turns=saw_later_turns(manifest),
        left_out=left_out,
    )
    return Scored(title_of(job.data), manifest, results, rows, dialogues)


def _of_predictions(
    path: str, column: str | None, data: SourceSettings, split: str | None
) -> Scored:
    """A turn with no prediction is wrong."""
    dialogues = _labelled(data, split)
    labels = tuple(sorted(set(gold_labels(dialogues))))
    # An answer that is no emotion's name is no class of its own, which would sink macro F1.
    names = {name: name for name in ANGLES} | synonyms(labels)
    given, rows = _predicted(path, column, data, dialogues), []
    for dialogue in dialogues:
        answers = _aligned(dialogue, given.get(dialogue.id))
        for index in dialogue.targets:
            turn, said = dialogue.turns[index], names.get(answers.get(index) or "", NO_ANSWER)
            place: dict[str, Any] = {"dialogue_id": dialogue.id, "turn": index, "text": turn.text}
            rows.append(
                Prediction(
                    **place, speaker=turn.speaker, label=said, gold=turn.label, probabilities={}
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
        left_out=LeftOut(learnt=0, checked=False, labels={}),
    )
    return Scored(title_of(data), Path(path).name, results, rows, dialogues)


def _predicted(
    path: str, column: str | None, data: SourceSettings, scored: Sequence[Dialogue]
) -> dict[str, Dialogue]:
    """The other system's dialogues by id, with its predictions for labels."""
    if not column and any(map(Path(path).samefile, source_files(data))):
        raise UserError(f"{path} has the gold labels too. Name its predictions with --column.")
    own, reading = Columns(label=column or "label"), Reading(columns=data.columns)
    source = SourceSettings(path=path, columns=own, label_map=data.label_map, ids_restart=True)
    splits = {dialogue.split for dialogue in scored}
    found = read_dialogues(as_in_training(source, reading))
    return {d.id: d for d in found if d.split in (None, *splits) or None in splits}


def _aligned(dialogue: Dialogue, theirs: Dialogue | None) -> dict[int, str | None]:
    """Their label for each turn. Either side may hold only parts of the dialogue, and a text such
    as "ok" may come many times, so the longest runs of equal turns are matched first.
    """
    turns = theirs.turns if theirs else ()
    ours, others = (
        [wording(unguarded(turn.text)) for turn in side] for side in (dialogue.turns, turns)
    )
    if ours == others:
        return {index: turn.label for index, turn in enumerate(turns)}
    blocks = SequenceMatcher(None, ours, others, autojunk=False).get_matching_blocks()
    return {a + step: turns[b + step].label for a, b, size in blocks for step in range(size)}
