"""Which turns of a file a model has learnt the labels of, so that a score can leave them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..core.storage import RECIPE, file_digest
from ..data.dialogue import SPLITS, Dialogue, load_split
from ..data.versions import are_learnt
from ..distillation.inputs import training_set
from ..distillation.leaks import passages
from ..recipes.files import load_recipe
from ..training.record import TrainingRecord


@dataclass(frozen=True)
class Origin:
    """The run that a model came from."""

    run: Path
    splits: dict[str, list[Dialogue]]
    training: TrainingRecord

    @classmethod
    def of(cls, folder: Path) -> "Origin | None":
        """None if the model's folder stands alone, or its run has other data by now."""
        run = folder.parent
        if folder.name != "model" or not (run / "training.json").is_file():
            return None
        training = TrainingRecord.load(run)
        path = run / training_set(bool(training.teacher))
        if not path.is_file() or file_digest(path) != training.data_digest:
            return None
        return cls(run, {split: load_split(run, split) for split in SPLITS}, training)

    def labelled(self, students: tuple[Path, ...] = ()) -> list[Dialogue]:
        """The dialogues whose gold labels shaped the model, itself or through its teacher."""
        found = self.splits["train"] * bool(self.training.utterances)
        found += self.splits["dev"] * bool(self.training.epochs)
        teacher = self.training.teacher and load_recipe(str(self.run / RECIPE)).teacher.run
        earlier = teacher and (Origin.of(teacher / "model") or Origin.of(teacher))
        if earlier and earlier.run not in students:  # two runs may have taught each other
            found += earlier.labelled((*students, self.run))
        return [dialogue for dialogue in found if dialogue.targets]


def learnt_turns(dialogues: Sequence[Dialogue], learnt: Sequence[Dialogue]) -> list[set[int]]:
    """For each dialogue: all its turns if it is a version of a learnt one, and otherwise those
    that stand in one, alone or with a neighbour, at a length that does not recur by chance.
    """
    known, found = passages(learnt), []
    for dialogue, is_version in zip(dialogues, are_learnt(dialogues, learnt), strict=True):
        lines = dialogue.wording.split("\n")
        turns = {turn for turn, line in enumerate(lines) if is_version or line in known}
        for turn, pair in enumerate(pairwise(lines)):
            if " ".join(pair) in known:
                turns |= {turn, turn + 1}
        found.append(turns)
    return found
