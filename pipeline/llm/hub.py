"""Fetch from the Hugging Face Hub where it answers, and from its cache where it does not."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from huggingface_hub import constants, get_session
from safetensors import SafetensorError

from ..core.errors import UserError

log = logging.getLogger(__name__)

PATIENCE = 10  # seconds


@cache
def is_offline() -> bool:
    """Asked once. With no network the libraries retry each file for minutes, cached or not."""
    if constants.HF_HUB_OFFLINE:
        return True
    try:
        get_session().head(constants.ENDPOINT, timeout=PATIENCE, follow_redirects=False)
    except Exception as error:
        log.info(
            "  %s does not answer (%s), so models come from the cache", constants.ENDPOINT, error
        )
        return True
    return False


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Report a model that is missing, gated or of the wrong kind as the user's to fix."""
    before = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = before or (not Path(name).is_dir() and is_offline())
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UserError(f'Cannot load the model "{name}": {error}') from error
    finally:
        constants.HF_HUB_OFFLINE = before
