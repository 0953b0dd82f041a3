"""`prc-emo export`: a new model folder, which appears only once it is whole and checked."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import UserError
from ..core.resource_errors import explain_resource_errors
from ..core.storage import give_usual_mode, is_empty, replacing
from ..models.family import ExportForm
from ..models.finding import find_model
from ..recipes.files import parse_overrides
from .settings import settings_in_use

COMMANDS = {"adapter": "export", "merged": "export --merge", "onnx": "export --onnx"}


def export(model: str, output: Path | None, form: ExportForm, overrides: Sequence[str]) -> str:
    folder = find_model(model)
    family, manifest, _ = settings_in_use(folder, parse_overrides(overrides))
    if form not in family.export_forms:
        ways = " or ".join(f"`{COMMANDS[other]}`" for other in family.export_forms)
        advice = f"Use {ways}." if ways else f"Copy {folder} instead."
        raise UserError(f"The {family.name} family has no {form} export. {advice}")
    name = folder.parent.name if folder.name == "model" else Path(model).absolute().name
    output = output or Path(f"{name}-{form}")
    if output.exists() and not (output.is_dir() and is_empty(output)):
        raise UserError(f"{output} is not empty. Name a new folder with -o.")
    with explain_resource_errors("export"), replacing(output.absolute()) as draft:
        draft.mkdir()
        message = family.export(folder, manifest, draft, output, form)
        give_usual_mode(draft)
    return message
