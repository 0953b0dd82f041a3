"""Emotion recognition in conversation with prompts, retrieval and curriculum learning."""

from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .serving.recognizer import EmotionRecognizer

__all__ = ["EmotionRecognizer", "UserError"]


def __getattr__(name: str) -> Any:
    """The recogniser brings in torch, which the command line must not wait for."""
    if name != "EmotionRecognizer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .serving.recognizer import EmotionRecognizer

    return EmotionRecognizer
