"""The evaluate stage: predictions, metrics and the report, from the saved model folder."""

from pathlib import Path

import numpy as np

from ..core.distributed import ProcessGroup
from ..core.stage import StageInputs
from ..core.storage import write_json
from ..curriculum.settings import CurriculumSettings
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_examples, load_split
from ..knowledge.notes import load_notes
from ..knowledge.settings import KnowledgeSettings
from ..llm.log_probs import LogProbs, probabilities
from ..llm.settings import ModelSettings, ScoringSettings
from ..metrics.predictions import FILES, Prediction, save_predictions
from ..metrics.results import Agreement, Results
from ..models.card import write_card
from ..models.manifest import Manifest
from ..models.registry import read_model
from ..training.record import TeacherRecord, TrainingRecord
from .measure import measure, saw_later_turns
from .report import Scored, write_report
from .run_facts import RunFacts


def run_stage(
    run: StageInputs,
    out: Path,
    base: ModelSettings,
    curriculum: CurriculumSettings,
    metric: str,
    dataset: str | None,
    scoring: ScoringSettings,
    server: KnowledgeSettings | None,
    process_group: ProcessGroup,
) -> None:
    """A split with no gold label gets no score."""
    family, manifest = read_model(run / "model")
    weights = manifest.base_model.model_copy(update=base.model_dump(include=base.operational))
    changes = {"base_model": weights, "knowledge": server or manifest.knowledge}
    found = family.score_held_out(run, manifest.model_copy(update=changes), scoring, process_group)
    if not process_group.is_main:
        return
    scores, training = dict(zip(FILES, found, strict=True)), TrainingRecord.load(run)
    held_out = {split: ds for split in FILES if gold_labels(ds := load_split(run, split))}
    if "test" not in held_out:
        teacher = training.teacher
        agreement = _agreement(run, out, scores["test"], manifest, teacher) if teacher else None
        write_card(out, run / "model", manifest, training, None, agreement)
        return
    wheel = Wheel(manifest.labels, curriculum.wheel)
    train = load_split(run, "train") if training.utterances else []
    rows, measured = {}, {}
    for split, dialogues in held_out.items():
        rows[split] = _predictions(run, split, scores[split], manifest)
        save_predictions(out, split, rows[split])
        measured[split] = measure(rows[split], dialogues, wheel, train, manifest.temperature)
    results = Results(
        metric=metric,
        temperature=manifest.temperature,
        dev=measured.get("dev"),
        test=measured["test"],
        saw_later_turns=saw_later_turns(manifest),
    )
    facts = RunFacts.load(run, manifest, curriculum, family.test_inputs)
    write_report(out, Scored(dataset, manifest, results, rows["test"], held_out["test"], facts))
    write_card(out, run / "model", manifest, training, results)


def _predictions(
    run: StageInputs, split: str, scores: LogProbs, manifest: Manifest
) -> list[Prediction]:
    notes = load_notes(run, split, manifest.knowledge.enabled)
    places = (
        (d, turn, known.lack(manifest.knowledge, turn, d.turns[turn].speaker))
        for d, known in zip(load_split(run, split), notes, strict=False)
        for turn in d.targets
    )
    rows = probabilities(scores, manifest.temperature)
    return [
        Prediction.of(dialogue, turn, manifest.labels, row, knowledge_missing=lack)
        for (dialogue, turn, lack), row in zip(places, rows, strict=True)
    ]


def _agreement(
    run: StageInputs, out: Path, scores: LogProbs, manifest: Manifest, teacher: TeacherRecord
) -> Agreement:
    taught = gold_labels(load_examples(run, "test"))
    same = np.array(manifest.labels)[scores.argmax(1)] == np.array(taught)
    agreement = Agreement(teacher=teacher.model, utterances=len(taught), same_label=same.mean())
    write_json(out / "agreement.json", agreement.model_dump())
    return agreement
