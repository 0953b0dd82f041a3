"""Emotion recognition in conversation with prompts, retrieval and curriculum learning."""

import os
from typing import TYPE_CHECKING, Any

from .core.errors import UserError

if TYPE_CHECKING:
    from .inference.recognizer import EmotionRecognizer

__all__ = ["EmotionRecognizer", "UserError"]

# Left alone, transformers fetches and runs kernels from the Hub when it loads a model on a GPU,
# and bitsandbytes does so when it is imported. The second line sends it to an empty place instead.
os.environ.setdefault("USE_HUB_KERNELS", "0")
os.environ.setdefault("LOCAL_KERNELS", f"kernels-community/quantization-bitsandbytes={os.devnull}")


def __getattr__(name: str) -> Any:
    """The recogniser brings in torch, which the command line must not wait for."""
    if name != "EmotionRecognizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .inference.recognizer import EmotionRecognizer

    return EmotionRecognizer
