"""The back ends that run a real model on this machine."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import (
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from prc_emo.core import hardware
from prc_emo.core.storage import read_json, write_json
from prc_emo.knowledge.backends import choice
from prc_emo.knowledge.backends.transformers import sample
from prc_emo.knowledge.request import Form, Request
from prc_emo.knowledge.settings import KnowledgeSettings
from real_vllm import vllm_python, vllm_server
from support import SMALL_MODEL, json_lines

DEMO = ["knowledge", "demo", "data.limit=1", "output=run", "knowledge.max_failure_rate=0.1"]


def assert_knowledge_was_written():
    summary = json.loads(Path("run/knowledge/summary.json").read_text())
    assert summary["asked"] == 25 and summary["missing"] <= 2
    [notes] = json_lines(Path("run/knowledge/train.jsonl"))
    texts = [
        *(known["profile"]["profile"] for known in notes["speakers"].values()),
        *(known["interpretation"]["implicit"] for known in notes["turns"].values()),
    ]
    assert len(set(texts)) > 3 and all(len(text) > 15 for text in texts)


@pytest.mark.parametrize("sentences", [1, "null"])
def test_transformers_writes_knowledge(command, sentences):
    command(*DEMO, "knowledge.backend=transformers", f"knowledge.sentences={sentences}")
    assert_knowledge_was_written()


def test_a_reply_that_is_cut_off_is_never_stored(command, tiny_model):
    tiny = [f"knowledge.model={tiny_model}", "knowledge.backend=transformers"]
    assert "cut off" in command(*DEMO, *tiny, "knowledge.max_tokens=3", code=2).err
    assert "25 to send" in command(*DEMO, *tiny, "knowledge.max_tokens=3", "--dry-run").out


def test_sampling_draws_from_the_distribution_that_generate_uses():
    torch.manual_seed(0)
    logits, seen, allowed = (
        torch.randn(1, 200) / 2,
        torch.arange(60)[None],
        torch.rand(1, 200) > 0.3,
    )
    expected = logits.masked_fill(~allowed, -torch.inf)
    for step in (
        RepetitionPenaltyLogitsProcessor(1.2),
        TemperatureLogitsWarper(0.3),
        TopKLogitsWarper(50),
        TopPLogitsWarper(0.9),
    ):
        expected = step(seen, expected)
    luck = (torch.arange(4000) + 0.5) / 4000
    rows = (x.expand(4000, -1) for x in (logits, allowed, seen))
    shares = sample(*rows, luck, KnowledgeSettings()).bincount(minlength=200) / 4000
    torch.testing.assert_close(shares, expected.softmax(1)[0], atol=1e-3, rtol=0)


@given(st.lists(st.text("ab ", min_size=1, max_size=300), min_size=1), st.integers(60, 400))
def test_shortening_fits_and_never_touches_the_instructions(lines, limit):
    request = Request("The task.\n", "\n".join(lines) + "\n", "The question?\n", Form, "{}")
    text = request.fitted(len, limit)
    assert len(text) <= limit and text.startswith("The task.\n") and text.endswith("question?\n")
    assert (text == request.text) == (len(request.text) <= limit)


@pytest.mark.vllm
def test_vllm_in_process_writes_knowledge_and_ends_its_processes():
    settings = ["knowledge.backend=vllm", "knowledge.eager=true", "knowledge.gpu_memory=0.3"]
    children = set()
    with vllm_python("-m", "prc_emo", *DEMO, *settings) as process:
        while process.poll() is None:
            children.update(process.children(recursive=True))
            time.sleep(0.5)
        assert process.returncode == 0
    assert_knowledge_was_written()
    assert children and not any(c.is_running() and c.status() != "zombie" for c in children)


@pytest.mark.vllm
def test_vllm_as_a_server(command, monkeypatch):
    with vllm_server(SMALL_MODEL, "--api-key", "test-key") as address:
        llm = [*DEMO, f"knowledge.base_url={address}"]
        assert "refused the key" in command(*llm, code=2).err
        monkeypatch.setenv("PRC_EMO_API_KEY", "test-key")
        assert "does not serve" in command(*llm, "knowledge.model=nothing", code=2).err
        for sentences in (1, "null"):
            command(*llm, f"knowledge.sentences={sentences}", "knowledge.max_tokens=320")
            assert_knowledge_was_written()


def test_a_gpu_without_vllm_runs_an_unquantised_llm_on_transformers(tiny_model, monkeypatch):
    gpu = replace(hardware.this_machine(), device="cuda")
    monkeypatch.setattr(hardware, "this_machine", lambda: gpu)
    monkeypatch.setattr(choice, "find_spec", lambda _: None)
    assert choice.backend_name(KnowledgeSettings(model=tiny_model)) == "transformers"
    config = read_json(Path(tiny_model, "config.json"))
    write_json(Path("awq/config.json"), config | {"quantization_config": {"quant_method": "awq"}})
    assert choice.backend_name(KnowledgeSettings(model="awq")) == "vllm"
