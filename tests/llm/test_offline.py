"""Loading a model runs no code from the Hub, and needs no network once it is cached."""

import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from transformers import PreTrainedModel

from prc_emo.core.storage import cached_snapshot, write_text
from prc_emo.retrieval.settings import RetrievalSettings
from prc_emo.retrieval.vectors import Encoder
from support import serving


def test_no_loader_asks_for_hub_kernels(command, quick, monkeypatch):
    """On a GPU, a request for them is a download."""
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *a: asked.append(use))
    command("train", *quick, "retrieval.k=1")
    assert asked == [False, False]


def test_cached_models_work_with_the_hub_down_and_nothing_asks_it_for_kernels(quick, tiny_model):
    paths = []

    class Down(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)

        do_HEAD = do_GET

    encoder = RetrievalSettings().encoder
    Encoder(RetrievalSettings()).encode(["hello"])
    shutil.copytree(tiny_model, f"hub/models--owner--tiny/snapshots/{'a' * 40}")
    write_text(Path("hub/models--owner--tiny/refs/main"), "a" * 40)
    cached = cached_snapshot(encoder, None).parents[1]
    Path("hub", cached.name).symlink_to(cached)
    settings = ["model.name=owner/tiny", "model.quantization=nf4", "retrieval.k=1"]
    settings += [
        "data.limit=2",
        "train.epochs=1",
        "train.checkpoint_seconds=0",
        "curriculum.enabled=false",
    ]
    fresh = {k: v for k, v in os.environ.items() if "KERNELS" not in k}
    with serving(Down) as address:
        arguments = [sys.executable, "-m", "prc_emo", "run", *quick, *settings]
        done = subprocess.run(
            arguments,
            env=fresh | {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(Path("hub").absolute())},
            capture_output=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stderr
    assert paths == ["/"]  # the one request that finds it down


def test_a_models_own_code_is_never_run(command, quick, tiny_model, monkeypatch):
    base = Path(shutil.copytree(tiny_model, "base"))
    (base / "own.py").write_text("open('ran', 'w')")
    config = json.loads((base / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (base / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    assert "custom code" in command("run", *quick, "model.name=base", code=2).err
    assert not Path("ran").exists()
