"""`prc-emo export`: a new model folder, which appears only once it is whole and checked."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import UserError
from ..core.resource_errors import explain_resource_errors
from ..core.storage import give_usual_mode, is_empty, replacing
from ..models.registry import find_model
from ..recipes.files import parse_overrides
from .settings import settings_in_use


def export(model: Path, output: Path | None, merge: bool, overrides: Sequence[str]) -> str:
    folder = find_model(model)
    family, manifest, _ = settings_in_use(folder, parse_overrides(overrides))
    name = folder.parent.name if folder.name == "model" else folder.name
    output = output or Path(f"{name}-{'merged' if merge else 'adapter'}")
    if output.exists() and not (output.is_dir() and is_empty(output)):
        raise UserError(f"{output} is not empty. Name a new folder with -o.")
    with explain_resource_errors("export"), replacing(output.absolute()) as draft:
        draft.mkdir()
        message = family.export(folder, manifest, draft, output, merge)
        give_usual_mode(draft)
    return message
