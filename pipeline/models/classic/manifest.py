"""A classic model's folder: the network's weights, the whole encoder, and any template."""

from typing import Literal

from ..manifest import Description, Manifest
from .settings import ClassicSettings

NETWORK, ENCODER = "network.safetensors", "encoder"
TEMPLATE = "templates/knowledge.jinja"


class ClassicManifest(Manifest, frozen=True):
    family: Literal["classic"] = "classic"
    classic: ClassicSettings

    @property
    def files(self) -> list[str]:
        needed = [NETWORK, f"{ENCODER}/config.json", f"{ENCODER}/tokenizer_config.json"]
        return needed + [TEMPLATE] * self.classic.takes_commonsense

    def describe(self, base: str) -> Description:
        classic, both_ways = self.classic, self.classic.network not in ("dag-erc", "todkat")
        speakers = ", and which of them have the same speaker" * (classic.network != "todkat")
        encoder = "a fine-tuned" if classic.encoder.epochs else "the frozen"
        return Description(
            title=f"{classic.name} on {base}",
            origin=f"{classic.name} over {encoder} {base}",
            reads=f"the turn with the nearer turns before{' and after' * both_ways} it{speakers}",
            inputs=f"Features of {encoder} encoder, in a network of width {classic.width}",
            later_turns=f"{classic.name} reads in both directions, so it saw later turns."
            * both_ways,
        )
