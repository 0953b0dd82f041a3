"""What the teacher stage reads beyond its own run."""

from pathlib import Path

from ..core.errors import UserError
from ..core.storage import MANIFEST, digests
from ..data.dialogue import load_labels
from ..data.settings import DataSettings, SourceSettings, WithoutGold
from ..data.source import source_identity
from ..recipes.recipe import Recipe
from ..recipes.teacher import TeacherSettings

UNLABELLED = "teacher.unlabelled"


def unlabelled_source(settings: TeacherSettings, data: DataSettings) -> SourceSettings:
    columns = settings.columns or data.columns
    changes = {"label": "none", "group": columns.group or data.columns.group}
    return SourceSettings(
        path=settings.unlabelled,
        columns=columns.model_copy(update=changes),
        extra_columns=data.extra_columns,
        speakers=data.speakers,
    )


def teacher_run(path: Path) -> Path:
    """The run is needed and not just its model, to see that it never learnt from our test set."""
    for run in (path, path.parent):
        if (run / "model" / MANIFEST).is_file() and (run / "data" / "train.jsonl").is_file():
            return run
    raise UserError(f"teacher.run: {path} is not the folder of a run that has finished training.")


def label_map(settings: TeacherSettings, run: Path) -> dict[str, str | None]:
    """What each of the teacher's labels is to the student."""
    theirs = load_labels(run)
    if unknown := sorted(settings.label_map.keys() - set(theirs)):
        raise UserError(
            f'teacher.label_map: "{unknown[0]}" is not one of the teacher\'s labels, which are '
            f"{', '.join(theirs)}."
        )
    return {label: settings.label_map.get(label, label) for label in theirs}


def without_gold(recipe: Recipe) -> WithoutGold | None:
    """What the prepare stage is told, if the recipe can do without gold labels."""
    if not recipe.teacher.run:
        return None if recipe.family.trains else WithoutGold(trains=False)
    try:
        run = teacher_run(recipe.teacher.run)
    except UserError:
        if not (recipe.output / "model").exists():
            raise
        # A finished student is scored without its teacher.
        return WithoutGold(trains=True, teacher_labels=tuple(sorted(load_labels(recipe.output))))
    offered = set(filter(None, label_map(recipe.teacher, run).values()))
    return WithoutGold(trains=True, teacher_labels=tuple(sorted(offered)))


def teacher_identity(settings: TeacherSettings, data: DataSettings) -> object:
    if not settings.run:
        return None
    model = digests(teacher_run(settings.run), [f"model/{MANIFEST}"])
    source = unlabelled_source(settings, data)
    # The source's own file decides which unlabelled dialogues are held out.
    return [model, source.path and [source_identity(source, UNLABELLED), source_identity(data)]]


def training_set(has_teacher: bool) -> str:
    """The file in a run's folder whose dialogues the model is trained on."""
    return "teacher/train.jsonl" if has_teacher else "data/train.jsonl"
