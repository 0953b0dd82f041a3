"""prc_emo.json, which says what a model's folder holds and how the model was trained."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from ..core.errors import UserError
from ..core.storage import (
    MANIFEST,
    check_format,
    file_digest,
    read_json,
    read_jsonl,
    sampled_digest,
    write_json,
)
from ..data.dialogue import LabelSet
from ..data.settings import Reading
from ..knowledge.settings import KnowledgeSettings
from ..llm.settings import ModelSettings
from ..prompting.settings import PromptSettings
from ..retrieval.settings import RetrievalSettings

FORMAT = 3  # 2 adds classic models, and 3 the family, the chat frame, the columns and digests
CARD = "README.md"
# Paths and addresses are the trainer's own. Above all, a model must name no server to send to.
PRIVATE = {
    "base_model": ModelSettings.operational,
    "knowledge": KnowledgeSettings.operational - {"max_failure_rate"},
    "prompt": {"templates"},
    "retrieval": {"sources", "path"},
}


@dataclass(frozen=True)
class Description:
    """A model in words, for its card and its report."""

    title: str
    origin: str  # completes "It is ..."
    reads: str  # completes "It reads ..."
    inputs: str  # the settings that shape what it reads
    later_turns: str = ""  # if it sees any, a sentence that says how


class Manifest(BaseModel, ABC, frozen=True):
    """What all families store. Each has a subclass."""

    family: str
    id: str = ""  # from the weights; what a vLLM server must call the model
    labels: LabelSet
    temperature: float = Field(gt=0)
    merged: bool = False  # the folder holds whole weights, and no adapter
    base_model: ModelSettings
    prompt: PromptSettings = PromptSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings(enabled=False)
    retrieval: RetrievalSettings = RetrievalSettings(k=0)
    reading: Reading | None = None
    digests: dict[str, str] = {}  # of the folder's own files

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """What prediction cannot do without. The trained weights come first."""

    @abstractmethod
    def describe(self, base: str) -> Description:
        """`base` is the base model's name, as the reader is to see it."""

    @property
    def asks_a_server(self) -> bool:
        """Whether it takes `knowledge.*` even with knowledge off."""
        return False

    def texts(self, folder: Path) -> dict[str, int]:
        """How many utterances the folder holds word for word, by their source."""
        entries = read_jsonl(folder / "bank" / "entries.jsonl") if self.retrieval.k else ()
        return Counter(entry["source"] for entry in entries)

    def named(self, folder: Path) -> Self:
        return self.model_copy(update={"id": f"prc-emo-{file_digest(folder / self.files[0])[:8]}"})

    def save(self, folder: Path) -> None:
        """Call this last, once the folder's other files are there."""
        weights = (path.relative_to(folder).as_posix() for path in folder.rglob("*.safetensors"))
        # Settings files are left out: tools rewrite them, and so do people who move a base model.
        names = sorted(name for name in {*self.files, *weights} if not name.endswith(".json"))
        values = self.model_dump(mode="json", exclude=PRIVATE)
        values["digests"] = {name: sampled_digest(folder / name) for name in names}
        write_json(folder / MANIFEST, {"format": FORMAT} | values)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Refuses a folder that is not whole."""
        try:
            manifest = cls.model_validate(stored_values(folder))
        except ValueError as error:
            raise UserError(f"{folder / MANIFEST} is damaged: {error}") from error
        needed = dict.fromkeys([*manifest.files, *manifest.digests])
        if missing := [name for name in needed if not (folder / name).is_file()]:
            raise UserError(f"{folder} lacks {', '.join(missing)}. Copy the model's folder whole.")
        changed = [n for n, d in manifest.digests.items() if sampled_digest(folder / n) != d]
        # A folder of format 1 or 2 has one digest, which is in its id.
        if not (manifest.digests or manifest.merged) and manifest.named(folder).id != manifest.id:
            changed = manifest.files[:1]
        if changed:
            raise UserError(
                f"{folder}: {', '.join(changed)} is not as training left it. Copy the model's "
                "folder again, or train it again."
            )
        return manifest


def stored_values(folder: Path) -> dict[str, Any]:
    """A manifest of any format, with the keys of the present one."""
    try:
        stored = read_json(folder / MANIFEST)
        check_format(folder, stored["format"], FORMAT)
        # The folder may be a stranger's, and edited.
        for section, names in PRIVATE.items():
            stored[section] = {k: v for k, v in stored[section].items() if k not in names}
        family = "classic" if stored.get("classic", {}).get("network") else "language"
        return {"family": family, **stored}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{folder / MANIFEST} is damaged: {error}") from error
