import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from prc_emo import cli
from prc_emo.core.storage import bundled
from support import SMALL_MODEL, ChatServer, chats, save_tiny_model, write_csv

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own cache and working folder."""
    monkeypatch.setenv("PRC_EMO_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PRC_EMO_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    """For tests of dozens of tiny runs, where drawing would take a quarter of the time."""
    monkeypatch.setattr("prc_emo.evaluation.charts._saved", lambda *_: "")


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("PRC_EMO_TEST_DATA")
    if not folder:
        pytest.skip("PRC_EMO_TEST_DATA does not name a folder with the public benchmarks")
    return Path(__file__).parent.parent / folder


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(SMALL_MODEL)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tokenizer):
    """A two-layer Qwen3 with random weights, and a real tokenizer cut down to load quickly."""
    folder = tmp_path_factory.mktemp("tiny")
    # Stored templates, so that rewording a prompt does not give every test another model.
    stored = Path(__file__).parent / "models" / "format-1" / "model" / "templates"
    texts = [path.read_text() for path in (*stored.iterdir(), bundled("prompts") / "bank.jinja")]
    texts += [bundled("configs").joinpath("demo.csv").read_text().replace(",", " ")]
    texts += [f"{row['speaker']}: {row['text']} {row['label']}" for row in chats()]
    small = tokenizer.train_new_from_iterator(texts, 2000, show_progress=False)
    save_tiny_model(folder, "qwen3", len(small))
    small.save_pretrained(folder)
    return str(folder)


def _quick(folder, model):
    data = write_csv(folder / "chats.csv", chats())
    return [
        "cpu",
        f"data.path={data}",
        f"model.name={model}",
        f"output={folder / 'run'}",
        "train.epochs=2",
        "train.utterances_per_step=8",
        "train.lora_rank=4",
        "train.learning_rate=0.003",  # at 0.01, rounding decides whether it learns
        "train.report_to=none",
    ]


@pytest.fixture
def quick(tmp_path, tiny_model):
    """A recipe and settings that train in a second or two."""
    return _quick(tmp_path, tiny_model)


def _trained(folder, model, *changes):
    from prc_emo.recipes.files import load_recipe
    from prc_emo.runs import runner

    name, *settings = _quick(folder, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRC_EMO_CACHE", str(folder / "cache"))
        runner.run(load_recipe(name, [*settings, *changes]))
    return folder / "run"


@pytest.fixture(scope="session")
def plain_run(tmp_path_factory, tiny_model):
    """A finished run that has learnt its task from history alone. Tests must not change it."""
    return _trained(tmp_path_factory.mktemp("plain"), tiny_model, "train.epochs=12")


@pytest.fixture(scope="session")
def full_run(tmp_path_factory, tiny_model):
    """The same with all five prompt parts, and the setting that names its knowledge server."""
    with ChatServer().running() as llm:
        changes = [*llm, "retrieval.k=3", "prompt.chat=true", "train.epochs=6"]
        yield _trained(tmp_path_factory.mktemp("full"), tiny_model, *changes), llm[-1]


@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory, tokenizer):
    """The settings that name a real llama.cpp server."""
    from real_llama_cpp import llama_server

    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server")
    with llama_server(tmp_path_factory.mktemp("llama"), tokenizer) as settings:
        yield settings


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    """Run prc-emo in this process, through its real entry point."""

    def run(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["prc-emo", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        outcome = Outcome(ending.value.code, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    yield run
    logger = logging.getLogger("prc_emo")
    logger.handlers, logger.propagate = [], True
