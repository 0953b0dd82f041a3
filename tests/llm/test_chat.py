"""The chat frame: no date in it, no open thought, and the same for as long as a model lives."""

import json
import shutil
from datetime import date
from importlib.resources import files
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from prc_emo.core.errors import UserError
from prc_emo.llm.chat import ChatFrame
from support import assert_same_predictions, json_lines


@pytest.fixture
def framed(tiny_model):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)

    def frame(name, kind=ChatFrame.of):
        tokenizer.chat_template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text()
        found = kind(tokenizer)
        return tokenizer.decode(found.opening), tokenizer.decode(found.closing)

    return frame


@pytest.mark.parametrize("name", ["llama3_2", "smollm3", "gptoss"])
def test_only_the_line_with_the_date_is_left_out(framed, name):
    raw = framed(name, ChatFrame.unedited)[0].splitlines()
    undated = [line for line in raw if not line.startswith(("Today Date", "Current date"))]
    assert str(date.today().year) in "".join(raw) and len(undated) == len(raw) - 1
    assert framed(name)[0].splitlines() == undated


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("qwen3_thinking_2507", "assistant\n<think>\n\n</think>\n\n"),
        ("deepseek_r1_distill", "<think>\n\n</think>\n\n"),
        ("olmo3_think", "<think>\n</think>\n\n"),
        ("glm5_3", "<think></think>"),
        ("gptoss", "assistant<|channel|>final<|message|>"),
    ],
)
def test_the_reply_comes_next(framed, name, ending):
    assert framed(name)[1].endswith(ending)


@pytest.mark.parametrize(
    "name", ["qwen2_5", "qwen3", "qwen3_instruct_2507_v2", "gemma3", "mistral"]
)
def test_other_frames_are_the_templates_own(framed, name):
    assert framed(name) == framed(name, ChatFrame.unedited)


def test_a_template_that_drops_the_message_is_refused(framed):
    with pytest.raises(UserError, match="does not take a plain text message"):
        framed("idefics2")


def test_a_model_keeps_the_frame_that_it_was_trained_in(command, full_run):
    run, server = full_run
    model = Path(shutil.copytree(run / "model", "model"))
    assert json.loads((model / "prc_emo.json").read_text())["frame"]["closing"]
    (model / "chat_template.jinja").write_text("Another day. {{ messages[0].content }} Reply:")
    command("predict", model, run / "data" / "test.jsonl", server, "-o", "out.jsonl")
    assert_same_predictions(json_lines(Path("out.jsonl")), json_lines(run / "predictions.jsonl"))
