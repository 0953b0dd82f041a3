import shutil
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from prc_emo.core.hardware import this_machine
from prc_emo.core.storage import read_json
from prc_emo.data.dialogue import Passage
from prc_emo.knowledge.notes import Notes
from prc_emo.llm.chat import ChatEncoder
from prc_emo.llm.likelihood import collate, log_likelihoods
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.settings import ModelSettings
from prc_emo.models.language.objective import Objective
from prc_emo.prompting.builder import PromptBuilder
from prc_emo.prompting.settings import PromptSettings
from prc_emo.prompting.speakers import roster_of
from prc_emo.training.plan import TrainingPlan
from prc_emo.training.steps import Step
from support import (
    assert_same_predictions,
    chats,
    dialogue,
    json_lines,
    probabilities,
    with_wrong_test_labels,
    write_csv,
)

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = Path("run")
LABELS = ("joy", "anger")
TALK = dialogue("Ann|First line.|joy", "Cy|Second line.|anger", "Bob|Third line.|joy")


def builder_for(model, **settings):
    encoder = ChatEncoder(AutoTokenizer.from_pretrained(model))
    return PromptBuilder(PromptSettings(**settings), LABELS, encoder, roster=("Bob", "Ann"))


@pytest.mark.parametrize("order", ["shared", "paper"])
def test_the_loss_on_a_tree_is_that_of_separate_prompts(tiny_model, order):
    builder, gold = builder_for(tiny_model, order=order), [0, 1, 0]
    main = [p.tokens for p in builder.build([Passage.whole(TALK)], [Notes()], repeat([]))]
    impact = [np.array(builder.impact_prompt(TALK, t, Notes()), np.int32) for t in range(3)]
    plan = TrainingPlan(gold, [Step(1, [0, 1, 2])], [np.eye(2)], [1, 1])
    answers = builder.answers.trained
    completions, weights = Objective(main, answers, plan, False, impact, 0.3).terms(0)
    model = load_base_model(ModelSettings(name=tiny_model), this_machine()).float().cpu()
    tree = collate(completions, share=True)
    loss = -(torch.tensor(weights) * log_likelihoods(model, tree)).sum()
    assert tree.input_ids.numel() < sum(len(c.tokens) for c in completions) * 0.7

    stock = type(model).from_pretrained(tiny_model, dtype=torch.float32)

    def separately(prompts):
        total = 0
        for prompt, label in zip(prompts, gold, strict=True):
            tokens = torch.tensor([[*prompt, *answers[label]]]).long()
            scored = tokens.masked_fill(torch.arange(tokens.shape[1]) < len(prompt), -100)
            total += stock(tokens, labels=scored).loss.item() * len(answers[label])
        return total / len(prompts)

    assert loss.item() == pytest.approx(separately(main) + 0.3 * separately(impact), rel=1e-4)


def test_the_other_tasks_show_numbers_and_hide_what_they_ask_for(tiny_model):
    builder = builder_for(tiny_model, numbered_speakers=True, later_turns=2, chat=False)
    shown, decode = builder.as_shown(TALK), AutoTokenizer.from_pretrained(tiny_model).decode
    assert shown.speakers == ["Speaker_1", "Speaker_2", "Speaker_0"]
    impact = decode(builder.impact_prompt(shown, 1, Notes()))
    assert "Speaker_1: First line.\nSpeaker_2 speaks next." in impact
    assert "Second" not in impact and "Third" not in impact
    question, answer = map(decode, builder.speaker_prompt(shown.turns[1]))
    assert "Second line." in question and "Speaker_" not in question and answer == " Speaker_2"


def test_it_runs_from_text_and_neither_names_nor_test_labels_count(command, quick):
    def run(rows):
        write_csv(Path("chats.csv"), rows)
        small = ["data.dataset=null", "model.quantization=null", "prompt.window=1"]
        command("run", "meld-instructerc", *quick[1:], *small, "train.epochs=1")
        return json_lines(RUN / "predictions.jsonl")

    expected, record = run(chats()), read_json(RUN / "training.json")
    [epoch] = record["epochs"]
    assert epoch["utterances"] == record["utterances"]
    assert epoch["step"] >= 1.8 * record["utterances"] / 8  # speaker identification came first
    shutil.move(RUN / "model", "moved")
    shutil.rmtree(RUN)
    assert read_json(Path("moved/prc_emo.json"))["roster"] == ["Ann", "Bob"]
    write_csv(Path("new.csv"), [row for row in chats() if row["split"] == "test"])
    command("predict", "moved", "new.csv", "-o", "out.jsonl")
    assert_same_predictions(json_lines(Path("out.jsonl")), expected)

    renamed = [row | {"speaker": {"Ann": "Zoë", "Bob": "Al"}[row["speaker"]]} for row in chats()]
    assert probabilities(run(with_wrong_test_labels(renamed))) == probabilities(expected)


def test_the_roster_leaves_training_two_strangers_but_keeps_standing_roles():
    def roster(*casts):
        return roster_of([dialogue(*(f"{name}|text|" for name in cast)) for cast in casts])

    assert roster("AAAB", "CCCD", "EEF") == ("A", "C")
    assert roster("ABA", "AB", "ABC") == ("A", "B")


def test_numbers_are_refused_beside_knowledge(command):
    assert "hides the names" in command("run", "demo", "prompt.numbered_speakers=true", code=2).err
