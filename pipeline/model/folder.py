"""The saved model folder: weights, and everything else that prediction needs."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ..classic.settings import ClassicSettings
from ..data.dialogue import LabelSet
from ..errors import UserError
from ..knowledge.settings import KnowledgeSettings
from ..prompting.settings import PromptSettings
from ..retrieval.settings import RetrievalSettings
from ..storage import check_format, file_digest, read_json, write_json
from .settings import ModelSettings

FORMAT = 2  # adds classic models. An adapter's folder needs only 1, and is written as that
MANIFEST = "prc_emo.json"
ADAPTER = "adapter_model.safetensors"
ADAPTER_CONFIG = "adapter_config.json"
NETWORK = "network.safetensors"
ENCODER = "encoder"
CARD = "README.md"
# Paths and addresses are the trainer's own. Above all, a model must name no server to send to.
PRIVATE = {
    "base_model": ModelSettings.operational,
    "knowledge": KnowledgeSettings.operational - {"max_failure_rate"},
    "prompt": {"templates"},
    "retrieval": {"sources", "path"},
}


class Manifest(BaseModel, frozen=True):
    id: str = ""  # from the weights; what a vLLM server must call the model
    labels: LabelSet
    temperature: float = Field(gt=0)
    merged: bool = False  # the folder holds whole weights, and no adapter
    base_model: ModelSettings
    prompt: PromptSettings = PromptSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings(enabled=False)
    retrieval: RetrievalSettings = RetrievalSettings(k=0)
    classic: ClassicSettings = ClassicSettings()

    @property
    def description(self) -> str:
        base = self.base_model.name
        return f"{self.classic.name} on {base}" if self.classic.network else base

    def named_after(self, weights: Path) -> "Manifest":
        return self.model_copy(update={"id": f"prc-emo-{file_digest(weights)[:8]}"})

    def save(self, folder: Path) -> None:
        values = self.model_dump(mode="json", exclude=PRIVATE)
        if not self.classic.network:
            del values["classic"]
        write_json(folder / MANIFEST, {"format": 2 if self.classic.network else 1} | values)


def save_model(folder: Path, model: Any, tokenizer: Any, manifest: Manifest, run: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    shutil.copytree(run / "prompts" / "templates", folder / "templates")
    if (run / "bank" / "index").exists():
        shutil.copytree(run / "bank" / "index", folder / "bank")
    manifest.named_after(folder / ADAPTER).save(folder)


def find_model(path: Path) -> Path:
    """A model folder, given itself or its run."""
    for folder in (path, path / "model"):
        if (folder / MANIFEST).is_file():
            return folder.absolute()
    cause = f"holds no {MANIFEST}" if path.is_dir() else "is not a folder"
    raise UserError(f"{path} {cause}. Give the model/ folder of a run that has finished training.")


def read_manifest(folder: Path) -> Manifest:
    try:
        stored = read_json(folder / MANIFEST)
        check_format(folder, stored["format"], FORMAT)
        # The folder may be a stranger's, and edited.
        for section, names in PRIVATE.items():
            stored[section] = {k: v for k, v in stored[section].items() if k not in names}
        manifest = Manifest.model_validate(stored)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{folder / MANIFEST} is damaged: {error}") from error
    needed = ["tokenizer.json", "templates/recognition.jinja", "templates/knowledge.jinja"]
    needed += ["config.json"] if manifest.merged else [ADAPTER, ADAPTER_CONFIG]
    needed += ["bank/entries.jsonl", "bank/vectors.safetensors"] if manifest.retrieval.k else []
    if manifest.classic.network:
        needed = [NETWORK, f"{ENCODER}/config.json", f"{ENCODER}/tokenizer_config.json"]
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the model's folder whole.")
    return manifest


def weights_of(folder: Path, manifest: Manifest) -> ModelSettings:
    """Where the model's whole weights are."""
    if not manifest.merged:
        return manifest.base_model
    return manifest.base_model.model_copy(update={"name": str(folder), "revision": None})
