"""What the teacher stage reads beyond its own run."""

from pathlib import Path

from ..core.errors import UserError
from ..core.storage import MANIFEST, digests
from ..data.settings import DataSettings, SourceSettings
from ..data.source import source_identity
from ..recipes.teacher import TeacherSettings

UNLABELLED = "teacher.unlabelled"


def unlabelled_source(settings: TeacherSettings, data: DataSettings) -> SourceSettings:
    columns = settings.columns or data.columns
    changes = {"label": "none", "group": columns.group or data.columns.group}
    return SourceSettings(
        path=settings.unlabelled,
        columns=columns.model_copy(update=changes),
        extra_columns=data.extra_columns,
    )


def teacher_run(path: Path) -> Path:
    """The run is needed and not just its model, to see that it never learnt from our test set."""
    for run in (path, path.parent):
        if (run / "model" / MANIFEST).is_file() and (run / "data" / "train.jsonl").is_file():
            return run
    raise UserError(f"teacher.run: {path} is not the folder of a run that has finished training.")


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
