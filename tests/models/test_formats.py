"""format-1/ and format-2/ are model folders as releases wrote them, with tiny random weights."""

import json
import shutil
from pathlib import Path

from prc_emo.data.dialogue import Passage
from prc_emo.data.settings import Reading
from prc_emo.knowledge.notes import Notes
from prc_emo.knowledge.questions import Questioner
from prc_emo.knowledge.settings import KnowledgeSettings
from prc_emo.llm.chat import ChatEncoder
from prc_emo.prompting.builder import PromptBuilder
from prc_emo.prompting.settings import PromptSettings
from prc_emo.recipes.files import load_recipe
from prc_emo.retrieval.entries import Demonstration
from support import assert_same_predictions, dialogue, json_lines, stages_run

STORED = Path(__file__).with_name("format-1")


def test_a_model_of_format_1_predicts_as_it_did(command):
    expected = STORED / "predictions.jsonl"
    arguments = (expected, f"model.name={STORED / 'base'}", "-o", "out.jsonl")
    command("predict", STORED / "model", *arguments)
    # It was scored in bfloat16, and this machine may use float32.
    assert_same_predictions(json_lines(Path("out.jsonl")), json_lines(expected), 0.03)


def test_a_classic_model_of_format_2_predicts_as_it_did(command):
    expected = STORED.with_name("format-2") / "predictions.jsonl"
    command("predict", expected.with_name("model"), expected, "-o", "out.jsonl")
    assert_same_predictions(json_lines(Path("out.jsonl")), json_lines(expected), 0.03)


def test_a_later_format_is_refused(command):
    manifest = Path(shutil.copytree(STORED / "model", "model"), "prc_emo.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "Upgrade" in command("predict", "model", STORED / "predictions.jsonl", code=2).err


def test_a_stored_template_keeps_its_order_and_inherits_nothing(tokenizer):
    settings = PromptSettings(templates=STORED / "model" / "templates")
    builder = PromptBuilder(settings, ("joy", "anger"), ChatEncoder(tokenizer))
    prompt = builder.prompt(dialogue("Ann|Hello.|"), 0, Notes(), [Demonstration("Hi.", "joy")])
    expected = 'Ann: Hello.\nSimilar lines:\n"Hi." - joy\nHow does Ann feel now?'
    assert expected in tokenizer.decode(prompt.tokens.tolist())


def test_the_knowledge_files_of_a_released_run_are_read():
    reading = {"explicit": "Shown.", "implicit": ""}
    stored = {"profiles": {"Ann": "Calm."}, "interpretations": {"1": reading}}
    expected = {"profile": {"profile": "Calm."}, "interpretation": reading}
    assert Notes.model_validate(stored).about(1, "Ann") == expected


def test_cache_keys_are_those_that_released_caches_hold():
    settings = KnowledgeSettings(model="llm")
    asked = Questioner(settings, STORED / "model" / "templates").questions(
        Passage.whole(dialogue("Ann|Hello.|"))
    )
    assert [question.request.key(settings.decoding())[:16] for question in asked] == [
        "7ec17c3b662b09f6",
        "b1ad3a8f7cf48e57",
    ]


def test_a_released_run_with_named_columns_is_scored_again(command, quick, monkeypatch):
    named = [*quick, "data.columns.text=text"]
    with monkeypatch.context() as patch:
        patch.setattr(Reading, "of", lambda _: None)  # releases kept no columns with a model
        command("train", *named)
    assert "train" not in stages_run(command("evaluate", "run"))
    assert Path("run/metrics.json").exists()


def test_the_defaults_in_a_released_recipe_suit_any_family():
    """A run's recipe.yaml spells out every default, also those that its family has no use for."""
    released = {"lora_rank": 32, "lora_alpha": 128, "lora_dropout": 0.05, "neftune_alpha": 5}
    recipe = load_recipe("meld-classic", [f"train.{k}={v}" for k, v in released.items()])
    assert recipe == load_recipe("meld-classic")
