"""A language model's folder: a peft adapter or merged weights, its templates and its bank."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ...core.errors import UserError
from ...core.settings import unset
from ...core.storage import MANIFEST, cached_snapshot, digest, read_json, sampled_digest
from ...llm.chat import ChatFrame
from ...llm.settings import ADAPTER, ADAPTER_CONFIG, ModelSettings
from ...prompting.speakers import Roster
from ..manifest import Description, Manifest


class LanguageManifest(Manifest, frozen=True):
    family: Literal["language"] = "language"
    frame: ChatFrame | None = None  # None before format 3
    base_digest: str | None = None  # of the base model's weights
    roster: Roster = Field(default=(), exclude_if=unset)

    @property
    def files(self) -> list[str]:
        needed = ["config.json"] if self.merged else [ADAPTER, ADAPTER_CONFIG]
        needed += ["tokenizer.json", "templates/recognition.jinja", "templates/knowledge.jinja"]
        return needed + ["bank/entries.jsonl", "bank/vectors.safetensors"] * bool(self.retrieval.k)

    def describe(self, base: str) -> Description:
        prompt, later = self.prompt, self.prompt.later_turns
        after = f", and {later} after it" if later else ""
        return Description(
            title=base,
            origin=f"{base} with a {'QLoRA' if self.base_model.quantization else 'LoRA'} adapter",
            reads=f"the turn and up to {prompt.window + prompt.stride - 1} before it{after}",
            inputs=f"Prompts: {prompt.order} order, window {prompt.window}, stride {prompt.stride}",
            later_turns=f"The history showed up to {later} later turns." if later else "",
        )

    def weights(self, folder: Path) -> ModelSettings:
        """Where the model's whole weights are."""
        own = {"name": str(folder), "revision": None} if self.merged else {}
        return self.base_model.model_copy(update=own)


def weights_digest(base: ModelSettings) -> str | None:
    """A digest of the base model's weights, or None if they are not on this machine."""
    local = Path(base.name)
    folder = local if local.is_dir() else cached_snapshot(base.name, base.revision)
    files = sorted(folder.glob("model*.safetensors")) if folder else []
    return digest(list(map(sampled_digest, files))) if files else None


def check_base(manifest: LanguageManifest) -> None:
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
        manifest = LanguageManifest.read(folder)
        check_base(manifest)
        base = manifest.base_model.model_dump(include={"name", "revision"})
    else:
        config = read_json(folder / ADAPTER_CONFIG)
        base = {"name": config["base_model_name_or_path"], "revision": config.get("revision")}
    return settings.model_copy(update=base), folder
