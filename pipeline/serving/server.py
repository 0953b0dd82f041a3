"""Start the HTTP server."""

import logging
import socket
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..core.errors import UserError
from ..data.settings import Reading
from ..llm.client import key_in
from ..models.finding import find_model
from ..recipes.files import parse_overrides

log = logging.getLogger(__name__)

KEY_VARIABLE = "PRC_EMO_SERVER_KEY"
GRACE = 5  # seconds that open requests get after Ctrl-C
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(model: str, overrides: Sequence[str], host: str, port: int, queue: int) -> None:
    key, changes = key_in(KEY_VARIABLE), parse_overrides(overrides)
    if host not in LOOPBACK and not key:
        raise UserError(
            f"Other machines could reach {host}, so the server needs a key. Put a long random one "
            f"in the environment variable {KEY_VARIABLE}."
        )
    folder = find_model(model)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Bound before the slow loading, to fail early. It listens only once the model is ready.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
        _run(folder, changes, listener, key, queue)


def _run(
    model: Path, changes: dict[str, object], listener: socket.socket, key: str, queue: int
) -> None:
    import torch
    import uvicorn

    from ..inference.recognizer import EmotionRecognizer
    from .api import make_app
    from .batcher import Batcher

    # Only the batcher's thread may get a pool of OpenMP threads. With a second pool there are more
    # of them than cores, so they sleep between operations, which slows short requests.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with (
        EmotionRecognizer.from_pretrained(model, changes) as recognizer,
        closing(Batcher(recognizer, queue)) as batcher,
    ):
        recognizer.predictor.connect()
        columns = dict.fromkeys((recognizer.manifest.reading or Reading()).extra_columns, "")
        speaker = (recognizer.speakers or ["Ann"])[0]
        recognizer.predict([[{"speaker": speaker, "text": "How are you?", "columns": columns}]])
        torch.set_num_threads(threads)
        listener.listen()
        host, port = listener.getsockname()[:2]
        log.info(
            "Serving on http://%s:%d (Ctrl-C stops it)", f"[{host}]" if ":" in host else host, port
        )
        config = uvicorn.Config(
            make_app(batcher, key), log_level="warning", ws="none", timeout_graceful_shutdown=GRACE
        )
        uvicorn.Server(config).run([listener])
