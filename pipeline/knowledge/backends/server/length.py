"""How long a prompt is to a server, and whether the server has cut it without a word."""

from collections.abc import Callable
from threading import Lock
from typing import Any

BYTES_PER_TOKEN = 4
# Servers' own limits are larger than this, so a shorter prompt is in doubt only if it counts short.
SHORT = 1000  # tokens
LEAST_CONTEXT = 64  # a smaller count is a placeholder


def estimate_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN


def prompt_tokens(completion: Any) -> int:
    """0 if the server does not say."""
    return int(getattr(completion.usage, "prompt_tokens", None) or 0)


class CutDetector:
    """Ollama drops the start of a long prompt, where the instructions are, and reports success.

    An estimate of the tokens is too rough to show that. But if a prompt with a quarter more text
    counts no more tokens, it has reached the limit. If it does count more, the limit is higher
    than that, and no shorter prompt needs the test.
    """

    def __init__(self, count: Callable[[str], int]) -> None:
        """`count` asks the server. It gives 0 if the server refuses, which is not to cut."""
        self.count = count
        self.lock = Lock()
        self.whole = 0  # the estimate of the longest prompt that is known to pass

    def was_cut(self, text: str, counted: int) -> bool:
        size = estimate_tokens(text)
        if counted < LEAST_CONTEXT or (max(size, counted) < SHORT and counted > 0.6 * size):
            return False
        with self.lock:
            if size <= self.whole:
                return False
            if 0 < self.count(text[-len(text) // 4 :] + text) < 1.1 * counted:
                return True
            self.whole = int(1.1 * size)
            return False
