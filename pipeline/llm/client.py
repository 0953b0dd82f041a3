"""Reach an OpenAI-compatible server that the user named, and no other host."""

import os
import re
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from ..core.errors import UserError

if TYPE_CHECKING:
    import openai

# The client waits as Retry-After says, up to two minutes, and otherwise backs off exponentially.
HTTP_RETRIES = 5


def _holds_no_secret(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError(
            "the address is saved with the run, so it may hold no password or query. Put the key "
            "in the environment variable that api_key_env names (for knowledge, PRC_EMO_API_KEY)"
        )
    return url


Address = Annotated[str, AfterValidator(_holds_no_secret)]


def key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch("[!-~]*", key):
        raise UserError(f"{variable} holds spaces or other characters no key has.")
    return key


def open_client(address: str, key: str, timeout: float) -> "openai.OpenAI":
    import openai

    local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
    return openai.OpenAI(
        base_url=address,
        api_key=key or "none",
        timeout=timeout,
        max_retries=HTTP_RETRIES,
        # Neither a redirect nor a proxy may take text to a host that the user did not name.
        http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
    )
