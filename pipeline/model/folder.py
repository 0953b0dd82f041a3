"""The saved model folder: weights, and everything else that prediction needs."""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ..classic.settings import ClassicSettings
from ..data.dialogue import LabelSet
from ..data.settings import Reading
from ..errors import UserError
from ..knowledge.settings import KnowledgeSettings
from ..prompting.settings import PromptSettings
from ..retrieval.settings import RetrievalSettings
from ..storage import (
    MANIFEST,
    cached_snapshot,
    check_format,
    digest,
    file_digest,
    read_json,
    sampled_digest,
    write_json,
)
from ..tokens import ChatFrame
from .settings import ModelSettings

FORMAT = 3  # 2 adds classic models, and 3 the chat frame, the columns and digests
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
    frame: ChatFrame | None = None  # None before format 3
    knowledge: KnowledgeSettings = KnowledgeSettings(enabled=False)
    retrieval: RetrievalSettings = RetrievalSettings(k=0)
    classic: ClassicSettings = ClassicSettings()
    reading: Reading | None = None
    base_digest: str | None = None  # of the base model's weights
    digests: dict[str, str] = {}  # of the folder's own files

    @property
    def description(self) -> str:
        base = self.base_model.name
        return f"{self.classic.name} on {base}" if self.classic.network else base

    def named_after(self, weights: Path) -> "Manifest":
        return self.model_copy(update={"id": f"prc-emo-{file_digest(weights)[:8]}"})

    @property
    def files(self) -> list[str]:
        """What prediction cannot do without, beside any shards of whole weights."""
        if self.classic.network:
            return [NETWORK, f"{ENCODER}/config.json", f"{ENCODER}/tokenizer_config.json"]
        needed = ["tokenizer.json", "templates/recognition.jinja", "templates/knowledge.jinja"]
        needed += ["config.json"] if self.merged else [ADAPTER, ADAPTER_CONFIG]
        return needed + ["bank/entries.jsonl", "bank/vectors.safetensors"] * bool(self.retrieval.k)

    def save(self, folder: Path) -> None:
        """Last, once the folder's other files are there."""
        weights = (path.relative_to(folder).as_posix() for path in folder.rglob("*.safetensors"))
        # Settings files are left out: tools rewrite them, and so do people who move a base model.
        names = sorted(name for name in {*self.files, *weights} if not name.endswith(".json"))
        values = self.model_dump(mode="json", exclude=PRIVATE)
        values["digests"] = {name: sampled_digest(folder / name) for name in names}
        write_json(folder / MANIFEST, {"format": FORMAT} | values)


def weights_digest(base: ModelSettings) -> str | None:
    """None if the weights are not on this machine."""
    local = Path(base.name)
    folder = local if local.is_dir() else cached_snapshot(base.name, base.revision)
    files = sorted(folder.glob("model*.safetensors")) if folder else []
    return digest(list(map(sampled_digest, files))) if files else None


def check_base(manifest: Manifest) -> None:
    found = weights_digest(manifest.base_model)
    if found and manifest.base_digest not in (None, found):
        raise UserError(
            f"{manifest.base_model.name} has other weights than those that this adapter was "
            "trained on. Name the original base model in model.name."
        )


def starting_point(settings: ModelSettings) -> tuple[ModelSettings, Path | None]:
    """The base model, and the adapter to continue from if `settings` names an adapter's folder."""
    folder = Path(settings.name)
    if not (folder / ADAPTER_CONFIG).is_file():
        return settings, None
    if (folder / MANIFEST).is_file():
        manifest = read_manifest(folder)
        check_base(manifest)
        base = manifest.base_model.model_dump(include={"name", "revision"})
    else:
        config = read_json(folder / ADAPTER_CONFIG)
        base = {"name": config["base_model_name_or_path"], "revision": config.get("revision")}
    return settings.model_copy(update=base), folder


def save_model(folder: Path, model: Any, tokenizer: Any, manifest: Manifest, run: Path) -> None:
    model.save_pretrained(folder, save_embedding_layers=False)  # or peft asks the Hub about them
    tokenizer.save_pretrained(folder)
    shutil.copytree(run / "prompts" / "templates", folder / "templates")
    if (run / "bank" / "index").exists():
        shutil.copytree(run / "bank" / "index", folder / "bank")
    manifest = manifest.model_copy(update={"base_digest": weights_digest(manifest.base_model)})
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
    needed = dict.fromkeys([*manifest.files, *manifest.digests])
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the model's folder whole.")
    changed = [name for name, d in manifest.digests.items() if sampled_digest(folder / name) != d]
    if not manifest.digests and not manifest.merged:
        # An older folder has one digest, which is in its id.
        weights = NETWORK if manifest.classic.network else ADAPTER
        changed = [weights] * (manifest.named_after(folder / weights).id != manifest.id)
    if changed:
        raise UserError(
            f"{folder}: {', '.join(changed)} is not as training left it. Copy the model's folder "
            "again, or train it again."
        )
    return manifest


def weights_of(folder: Path, manifest: Manifest) -> ModelSettings:
    """Where the model's whole weights are."""
    if not manifest.merged:
        return manifest.base_model
    return manifest.base_model.model_copy(update={"name": str(folder), "revision": None})
