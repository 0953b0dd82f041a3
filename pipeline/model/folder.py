"""The saved model folder: a peft adapter, and everything else that its prompts were made from."""

import shutil
from pathlib import Path
from typing import Any

from peft import PeftModel
from pydantic import BaseModel

from ..data.dialogue import LabelSet
from ..hardware import Machine
from ..knowledge.settings import KnowledgeSettings
from ..prompting.settings import PromptSettings
from ..retrieval.settings import RetrievalSettings
from ..storage import check_format, read_json, write_json
from .loading import load_base_model
from .settings import ModelSettings

FORMAT = 1
MANIFEST = "prc_emo.json"


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    labels: LabelSet
    base_model: ModelSettings
    prompt: PromptSettings
    knowledge: KnowledgeSettings
    retrieval: RetrievalSettings


def save_model(folder: Path, model: Any, tokenizer: Any, manifest: Manifest, run: Path) -> None:
    model.save_pretrained(folder)
    (folder / "README.md").unlink()  # peft's blank model card
    tokenizer.save_pretrained(folder)
    shutil.copytree(run / "prompts" / "templates", folder / "templates")
    if (run / "bank" / "index").exists():
        shutil.copytree(run / "bank" / "index", folder / "bank")
    # Paths and addresses are the trainer's own. Above all, a model must name no server to send to.
    private = {
        "knowledge": KnowledgeSettings.operational,
        "prompt": {"templates"},
        "retrieval": {"sources", "path"},
    }
    write_json(folder / MANIFEST, manifest.model_dump(mode="json", exclude=private))


def read_manifest(folder: Path) -> Manifest:
    stored = read_json(folder / MANIFEST)
    check_format(folder, stored.get("format"), FORMAT)
    return Manifest.model_validate(stored)


def load_trained_model(folder: Path, machine: Machine) -> Any:
    base = read_manifest(folder).base_model
    model = PeftModel.from_pretrained(load_base_model(base, machine), folder)
    # Merging saves the adapter's work on every pass, but would be lossy into 4-bit weights.
    return model if base.quantization else model.merge_and_unload()
