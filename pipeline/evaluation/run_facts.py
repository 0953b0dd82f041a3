"""What a report can say only of a run: how its model was made, and from which data."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

from ..core.stage import StageInputs
from ..core.storage import file_digest, read_json
from ..curriculum.settings import CurriculumSettings
from ..curriculum.stage import load_curriculum
from ..data.dialogue import SPLITS, load_split
from ..knowledge.notes import Knowledge, load_notes
from ..models.manifest import Manifest
from ..retrieval.entries import Demonstration, load_demonstrations
from ..training.record import TrainingRecord
from .audit import Repeats, SplitCounts, repeats, split_counts


@dataclass(frozen=True)
class RunFacts:
    training: TrainingRecord
    curriculum: CurriculumSettings
    difficulties: dict[int, list[float]]  # by bucket
    counts: dict[str, SplitCounts]
    repeats: list[Repeats]
    knowledge: Any  # the stage's summary, if it is on
    bank: Any  # the same
    input_hash: str
    # For each test prediction, what its prompt held.
    notes: list[Knowledge]
    demonstrations: list[list[Demonstration]]

    @classmethod
    def load(
        cls, run: StageInputs, manifest: Manifest, curriculum: CurriculumSettings, test_inputs: str
    ) -> "RunFacts":
        splits = {split: [d for d in load_split(run, split) if d.targets] for split in SPLITS}
        training, difficulties = TrainingRecord.load(run), defaultdict(list)
        for difficulty, bucket in load_curriculum(run) if training.epochs else ():
            difficulties[bucket].append(difficulty)
        has_notes, has_bank = manifest.knowledge.enabled, bool(manifest.retrieval.k)
        known = zip(splits["test"], load_notes(run, "test", has_notes), strict=False)
        notes = [n.about(t, d.turns[t].speaker) for d, n in known for t in d.targets]
        examples = load_demonstrations(run, "test") if has_bank else repeat([])
        return cls(
            training=training,
            curriculum=curriculum,
            difficulties=difficulties,
            counts={split: split_counts(dialogues) for split, dialogues in splits.items()},
            repeats=repeats(splits),
            knowledge=has_notes and read_json(run / "knowledge/summary.json"),
            bank=has_bank and read_json(run / "bank/summary.json"),
            input_hash=file_digest(run / test_inputs)[:16],
            notes=notes,
            demonstrations=list(islice(examples, len(notes))),
        )
