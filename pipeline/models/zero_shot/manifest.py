"""A zero-shot model's folder: its prompt, and the correction of the LLM's scores."""

from pathlib import Path
from typing import Literal, Self

from ...core.storage import digest, file_digest
from ...core.templates import Template, one_line
from ...llm.chat import ChatFrame
from ...retrieval.entries import Demonstration
from ..manifest import Description, Manifest

TEMPLATE = "templates/zero_shot.jinja"


class ZeroShotManifest(Manifest, frozen=True):
    family: Literal["zero-shot"] = "zero-shot"
    through_server: bool  # a chat server's scores need another correction than our own
    frame: ChatFrame | None  # None through a server
    definitions: dict[str, str]
    examples: list[Demonstration]
    bias: tuple[float, ...] = ()  # taken from each label's score
    shares: tuple[float, ...] = ()  # of each label in the sample; the answer when a request fails

    @property
    def files(self) -> list[str]:
        return [TEMPLATE]

    @property
    def asks_a_server(self) -> bool:
        return self.through_server

    def texts(self, folder: Path) -> dict[str, int]:
        return {"train": len(self.examples)} if self.examples else {}

    def named(self, folder: Path) -> Self:
        parts = self.model_dump(include={"labels", "bias", "definitions", "examples"})
        name = digest([parts, self.base_model.name, file_digest(folder / TEMPLATE)])
        return self.model_copy(update={"id": f"prc-emo-{name[:8]}"})

    def template(self) -> Template:
        return Template(
            "zero_shot",
            self.prompt.templates,
            labels=self.labels,
            definitions=[(label, one_line(text)) for label, text in self.definitions.items()],
            examples=[(one_line(example.text), example.label) for example in self.examples],
        )

    def describe(self, base: str) -> Description:
        prompt, earlier = self.prompt, self.prompt.window + self.prompt.stride - 1
        shown = f", after {len(self.examples)} labelled examples" * bool(self.examples)
        return Description(
            title=f"{base}, prompted",
            origin=f"{base}, prompted{' through a server' * self.through_server} and not trained",
            reads=f"the turn{f' and up to {earlier} before it' if earlier else ' alone'}{shown}",
            inputs=f"Prompts: window {prompt.window}, stride {prompt.stride}",
        )
