"""Emotion recognition in conversation with prompts, retrieval and curriculum learning."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import UserError

if TYPE_CHECKING:
    from .inference.recognizer import EmotionRecognizer
    from .runs.from_python import train

__all__ = ["EmotionRecognizer", "UserError", "train"]
_MODULES = {"EmotionRecognizer": ".inference.recognizer", "train": ".runs.from_python"}

# Left alone, transformers fetches and runs kernels from the Hub when it loads a model on a GPU,
# and bitsandbytes does so when it is imported. The second line sends it to an empty place instead.
os.environ.setdefault("USE_HUB_KERNELS", "0")
os.environ.setdefault("LOCAL_KERNELS", f"kernels-community/quantization-bitsandbytes={os.devnull}")


def __getattr__(name: str) -> Any:
    """These bring in many libraries, which the command line must not wait for."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
