"""The run that a model came from, and whose gold labels have shaped it."""

from dataclasses import dataclass
from pathlib import Path

from ..core.storage import MANIFEST, RECIPE, file_digest
from ..data.dialogue import Dialogue, load_split
from ..recipes.files import load_recipe
from ..recipes.recipe import Recipe
from ..training.record import TrainingRecord
from .inputs import training_set


@dataclass(frozen=True)
class Learnt:
    dialogues: list[Dialogue]
    complete: bool  # False if a model that this one learnt from is no longer where it was


@dataclass(frozen=True)
class Origin:
    run: Path
    training: TrainingRecord
    recipe: Recipe | None

    @classmethod
    def of(cls, path: Path) -> "Origin | None":
        """Of a run or its model/. None if the model stands alone, or the data has changed since."""
        run = path if (path / "training.json").is_file() or path.name != "model" else path.parent
        if not (run / "training.json").is_file():
            return None
        training = TrainingRecord.load(run)
        data = run / training_set(bool(training.teacher))
        if not data.is_file() or file_digest(data) != training.data_digest:
            return None
        return cls(run, training, load_recipe(str(run)) if (run / RECIPE).is_file() else None)

    def learnt(self, with_dev: bool, heirs: tuple[Path, ...] = ()) -> Learnt:
        """The labelled dialogues of this run, its teacher, and a model that it went on from."""
        found = load_split(self.run, "train") if self.training.utterances else []
        found += load_split(self.run, "dev") if with_dev and self.training.epochs else []
        complete = bool(self.recipe) or not self.training.teacher
        for path in self._parents():
            if not (parent := Origin.of(path)):
                complete = False
            elif parent.run not in heirs:  # two runs may have taught each other
                earlier = parent.learnt(with_dev, (*heirs, self.run))
                found, complete = found + earlier.dialogues, complete and earlier.complete
        return Learnt([dialogue for dialogue in found if dialogue.targets], complete)

    def _parents(self) -> list[Path]:
        if not self.recipe:
            return []
        base = Path(self.recipe.model.name)
        continued = (base / MANIFEST).is_file() or (base.name == "model" and not base.exists())
        return [*filter(None, [self.recipe.teacher.run]), *[base] * continued]
