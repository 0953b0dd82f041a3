"""A context encoder's folder: the whole encoder, and the head that gives the labels."""

from typing import Literal

from ..manifest import Description, Manifest
from .settings import ContextSettings

HEAD, ENCODER = "head.safetensors", "encoder"
TOKENIZER, ONNX, ONNX_WEIGHTS = f"{ENCODER}/tokenizer.json", "model.onnx", "model.onnx.data"


class EncoderManifest(Manifest, frozen=True):
    family: Literal["encoder"] = "encoder"
    encoder: ContextSettings
    onnx: bool = False  # an int8 export, which holds no PyTorch weights

    @property
    def files(self) -> list[str]:
        weights = [ONNX_WEIGHTS, ONNX] if self.onnx else [HEAD, f"{ENCODER}/config.json"]
        return [*weights, TOKENIZER]

    def describe(self, base: str) -> Description:
        both_ways = self.encoder.later_turns
        return Description(
            title=f"a context encoder on {base}",
            origin=f"a context encoder, fine-tuned from {base}",
            reads=f"the turn and the nearer turns before{' and after' * both_ways} it, with their "
            "speakers' names",
            inputs=f"Windows of up to {self.encoder.window} tokens",
            later_turns="The encoder reads both sides of a turn, so it saw later turns."
            * both_ways,
        )
