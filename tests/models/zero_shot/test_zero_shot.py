import json
import re
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from prc_emo import EmotionRecognizer
from prc_emo.data.dialogue import Passage, gold_labels
from prc_emo.data.settings import Columns, Reading, SourceSettings
from prc_emo.data.source import read_dialogues
from prc_emo.inference.reading import as_in_training
from prc_emo.knowledge.notes import Notes
from prc_emo.knowledge.request import Token
from prc_emo.llm.scoring import LocalScorer
from prc_emo.models.zero_shot import correction
from prc_emo.models.zero_shot.choice import label_probabilities
from real_vllm import vllm_server
from support import (
    SMALL_MODEL,
    WORDS,
    ChatServer,
    assert_same_predictions,
    chats,
    completion,
    dialogue,
    json_lines,
    labelling,
    prompt_of,
    read_csv,
    refusal,
    without,
    write_csv,
)

ROWS = chats((("train", 30), ("dev", 4), ("test", 8)))
TEXTS = {row["text"] for row in ROWS}
UNLABELLED = ["zero-shot", "data.path=raw.csv", "data.labels=anger,joy,neutral", "output=run"]


@pytest.fixture(autouse=True)
def files(isolated):
    write_csv(Path("raw.csv"), without(ROWS, "label", "split"))
    write_csv(Path("gold.csv"), ROWS)


@contextmanager
def llm(behave):
    server = ChatServer(behave)
    with server.running() as settings:
        yield server, settings[-1]


def labels_of(command, *settings):
    command("predict", "run", "raw.csv", "-o", "out.jsonl", *settings)
    return [row["label"] for row in json_lines(Path("out.jsonl"))]


def test_local_scores_are_the_llms_own_less_their_mean(command, tiny_model, monkeypatch):
    settings = [f"model.name={tiny_model}", "zero_shot.definitions.Joy=glad {{ 7*7 }}"]
    assert "has no score" in command("run", *UNLABELLED, *settings, "prompt.window=2").out
    assert not Path("run/metrics.json").exists()
    recognizer = EmotionRecognizer.from_pretrained("run")
    labeller, bias = recognizer.predictor.labeller, np.array(recognizer.manifest.bias)
    talk = dialogue("Ann|One|", "Bob|Two|", "Ann|Three|", "Bob|Four x|")
    prompt = labeller.builder.prompt(talk, 3, Notes(), ()).tokens.tolist()
    text = labeller.builder.encoder._plain.decode(prompt)
    assert "joy: glad {{ 7*7 }}" in text and 'Two\nAnn: Three\nLine: "Four x"' in text
    assert "One" not in text
    stock, expected = AutoModelForCausalLM.from_pretrained(tiny_model), []
    for answer in labeller.builder.answers.scored:
        logits = stock(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        expected.append(logits.log_softmax(-1)[range(len(answer)), answer].sum().item())
    [found], _ = recognizer.predictor.batch(lambda _: None)([Passage(talk, [3])])
    np.testing.assert_allclose(found, expected - bias, atol=0.15)
    # The run has read the whole file, so labelling it needs no LLM.
    monkeypatch.setattr(LocalScorer, "_score", None)
    assert len(set(labels_of(command))) == 3
    logs = np.log([list(row["probabilities"].values()) for row in json_lines(Path("out.jsonl"))])
    assert np.ptp(logs.mean(0)) < 0.2 < np.ptp(bias)


def test_a_servers_bias_is_corrected_without_any_label(command):
    gold = [row["label"] for row in ROWS]
    with llm(labelling()) as (server, address):
        run = [*UNLABELLED, "model.name=llm", address]
        assert (
            f"{len(TEXTS)} to send" in command("run", *run, "--dry-run").out and not server.bodies
        )
        command("run", *run, "zero_shot.correct_bias=false")
        assert set(labels_of(command, address)) == {"joy"}
        command("run", *run)
        assert labels_of(command, address) == gold
        command("run", *run, "zero_shot.shares.neutral=0.7")
        assert Counter(labels_of(command, address))["neutral"] / len(gold) == pytest.approx(
            0.7, abs=0.01
        )
        assert len(server.bodies) == len(TEXTS)
        assert " 0 to send" in command("predict", "run", "raw.csv", address, "--dry-run").out
        write_csv(
            Path("new.csv"), [r | {"text": f"Now {r['text']}"} for r in read_csv(Path("raw.csv"))]
        )
        student = ["student", "data.path=new.csv", "teacher.run=run", f"teacher.{address}"]
        assert f"{len(TEXTS)} to send" in command("run", *student, "--dry-run").out
    assert "127.0.0.1" not in Path("run/model/prc_emo.json").read_text()
    assert "knowledge.base_url" in command("predict", "run", "raw.csv", code=2).err
    assert server.bodies[0]["response_format"]["json_schema"]["schema"]["properties"] == {
        "emotion": {"type": "string", "enum": ["anger", "joy", "neutral"]}
    }


def test_a_server_that_refuses_log_probabilities_gives_plain_labels(command):
    def behave(body, seen):
        if "logprobs" in body:
            return refusal(400, "logprobs are not supported")
        if ROWS[0]["text"] in prompt_of(body):
            return completion("I would rather not say.")
        if ROWS[1]["text"] in prompt_of(body):
            return completion(f"**{ROWS[1]['label'].title()}**")
        return labelling(graded=False)(body, seen)

    with llm(behave) as (_, address):
        run = [*UNLABELLED, "model.name=llm", address]
        assert "gives no log-probabilities" in command("run", *run).err
        assert labels_of(command, address)[1:] == [row["label"] for row in ROWS[1:]]
        assert [row.get("knowledge_missing") for row in json_lines(Path("out.jsonl"))[:2]] == [
            True,
            None,
        ]
        assert "no effect" in command("run", *run, "zero_shot.shares.joy=0.5", code=2).err


def test_labelled_turns_are_shown_and_calibrate_and_held_out_ones_do_neither(command):
    run = ["zero-shot", "data.path=gold.csv", "output=run", "model.name=llm"]

    def behave(body, seen):
        """The LLM "llm" is lost without examples, and "small" is lost with them."""
        if ("Emotion:" in prompt_of(body)) != (body["model"] == "llm"):
            body = body | {
                "messages": [{"content": re.sub("|".join(WORDS.values()), "", prompt_of(body))}]
            }
        return labelling()(body, seen)

    with llm(behave) as (_, address):
        command("run", *run, address, "model.name=small", "output=bare")
        assert json.loads(Path("bare/model/prc_emo.json").read_text())["examples"] == []
        command("run", *run, address, "zero_shot.correct_bias=false")
        first = json_lines(Path("run/predictions.jsonl"))
        assert json.loads(Path("run/metrics.json").read_text())["test"]["accuracy"] == 1
        examples = json.loads(Path("run/model/prc_emo.json").read_text())["examples"]
        train = {(row["text"], row["label"]) for row in ROWS if row["split"] == "train"}
        assert len(examples) == 6 and {(e["text"], e["label"]) for e in examples} <= train
        shuffled = [r if r["split"] == "train" else r | {"label": "joy"} for r in ROWS]
        write_csv(Path("gold.csv"), shuffled)
        command("run", *run, address, "zero_shot.correct_bias=false", "output=other")
    assert_same_predictions(json_lines(Path("other/predictions.jsonl")), first)
    assert "6 from **your own training data**" in Path("run/model/README.md").read_text()
    assert "6 training utterances" in command("push", "run", "me/model", code=2).err


def test_an_llms_labels_are_not_read_back_as_gold(command):
    with llm(labelling()) as (_, address):
        command("run", *UNLABELLED, "model.name=llm", address)
        for name in ("out.csv", "out.jsonl"):
            command("predict", "run", "raw.csv", "-o", name, address)
            assert "no gold label" in command("score", "run", name, address, code=2).err
            remembered = as_in_training(
                SourceSettings(path=name), Reading(columns=Columns(label="label"))
            )
            assert not gold_labels(read_dialogues(remembered))
            assert "Name two or more" in command("init", name, code=2).err
            assert "`predict` wrote" in command("prepare", "cpu", f"data.path={name}", code=2).err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("train.epochs=2", "no use for train.epochs"),
        ("knowledge.concurrency=2", "without knowledge.base_url"),
        ("zero_shot.shares.nuetral=0.5", 'Did you mean "neutral"'),
        ("zero_shot.shares={joy: 0.6, anger: 0.6}", "more than 1"),
        ("zero_shot.definitions.joy=???", "Write a sentence"),
        ("data.labels=null", "data.labels=calm,angry"),
    ],
)
def test_a_wrong_setting_is_named(command, tiny_model, setting, cause):
    assert cause in command("run", *UNLABELLED, f"model.name={tiny_model}", setting, code=2).err


def test_probabilities_follow_the_reply_through_labels_that_begin_alike():
    labels = ("very sad", "very glad", "sad", "sadness", "über")
    first = {b' "very': 0.5, b' "Sad': 0.2, b' "\xc3': 0.1, b" ": 0.15}
    tokens = [
        Token(b'{"emotion":', 0.3, {b"{": 0.7}),
        Token(b' "very', 0.5, first),
        Token(b" glad", 0.6, {b" glad": 0.6, b" s": 0.3, b" nice": 0.1}),
    ]
    assert label_probabilities(tokens, labels) == pytest.approx([0.15, 0.3, 0.1, 0.1, 0.1])
    assert label_probabilities(tokens[1:], labels) is None


def test_an_llm_that_rightly_says_neutral_most_is_not_evened_out():
    chance = np.random.default_rng(0)
    scores = chance.normal(size=(1000, 5)) + np.array([1.2, 0, 0, 0, 0])
    bias = correction.mean_bias(scores)
    kept = correction.matching_shares(scores, bias, correction.share_to_keep(scores, bias, 0))
    shares = [np.mean((scores - b).argmax(1) == 0) for b in (0, bias, kept)]
    assert shares == pytest.approx([0.55, 0.2, 0.5], abs=0.04)


def check_real_server(command, *settings):
    """SmolLM2 tells these apart by its probabilities. Gives the predictions."""
    texts = ["I am so happy, this is wonderful!", "I am furious, how dare you!"]
    write_csv(Path("raw.csv"), [{"dialogue": 1, "speaker": "A", "text": text} for text in texts])
    command("run", *UNLABELLED, *settings)
    labels_of(command, *(s for s in settings if "base_url" in s))
    glad, angry = (row["probabilities"] for row in json_lines(Path("out.jsonl")))
    assert glad["joy"] / glad["anger"] > 2 * angry["joy"] / angry["anger"]
    assert len({*glad.values(), *angry.values()}) == 6
    return json_lines(Path("out.jsonl"))


def test_real_llama_cpp(command, llama_cpp):
    check_real_server(command, "model.name=smol.gguf", llama_cpp[-1])
    error = command("run", *UNLABELLED, "model.name=big", llama_cpp[-1], code=2).err
    assert "Set model.name to that" in error


@pytest.mark.vllm
def test_real_vllm(command):
    name = f"model.name={SMALL_MODEL}"
    local = check_real_server(command, name)
    with vllm_server(SMALL_MODEL) as address:
        check_real_server(command, name, f"knowledge.base_url={address}")
        scored = check_real_server(command, name, f"scoring.base_url={address}")
    assert_same_predictions(scored, local, 0.08)
