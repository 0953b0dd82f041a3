"""A classic model's folder: the network's weights and the whole encoder."""

from typing import Literal

from ..manifest import Description, Manifest
from .settings import ClassicSettings

NETWORK, ENCODER = "network.safetensors", "encoder"


class ClassicManifest(Manifest, frozen=True):
    family: Literal["classic"] = "classic"
    classic: ClassicSettings

    @property
    def files(self) -> list[str]:
        return [NETWORK, f"{ENCODER}/config.json", f"{ENCODER}/tokenizer_config.json"]

    def describe(self, base: str) -> Description:
        classic, both_ways = self.classic, self.classic.network != "dag-erc"
        encoder = "a fine-tuned" if classic.encoder.epochs else "the frozen"
        return Description(
            title=f"{classic.name} on {base}",
            origin=f"{classic.name} over {encoder} {base}",
            reads=f"the turn, the nearer turns before{' and after' * both_ways} it, and which of "
            "them have the same speaker",
            inputs=f"Features of {encoder} encoder, in a network of width {classic.width}",
            later_turns=f"{classic.name} reads in both directions, so it saw later turns."
            * both_ways,
        )
