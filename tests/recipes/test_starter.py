import json
import random
import sys
from pathlib import Path

import openpyxl
import pytest
import torch
import typer

from prc_emo.core import hardware
from prc_emo.core.storage import bundled
from prc_emo.llm.fit import require_fit
from prc_emo.recipes.files import load_recipe
from support import chats, qwen3_config, without, write_csv

MOODS = {"joy": "Chuffed", "anger": "Fed up", "neutral": "No: #1"}


def spreadsheet():
    """No column has a usual name, no label is on the wheel, and two columns are of no use."""
    book, turns = openpyxl.Workbook(), {}
    book.active.append(["Help desk export"])
    book.active.append(["Nr", "Shop", "Vorgang", "Schritt", "Stimmung", "Person", "Gesagt"])
    for number, row in enumerate(chats()):
        name = row["dialogue_id"]
        turns[name] = turns.get(name, 0) + 1
        shop = random.Random(name).choice(["north", "south"])
        book.active.append(
            [number, shop, name, turns[name], MOODS[row["label"]], row["speaker"], row["text"]]
        )
    book.save("desk.xlsx")


def test_init_then_run_gives_a_model(command, tiny_model):
    spreadsheet()
    assert "text: Gesagt  # guessed" in command("init", "desk.xlsx").out
    assert load_recipe("desk.yaml").data.columns.model_dump(exclude_none=True) == {
        "dialogue": "Vorgang",
        "turn": "Schritt",
        "speaker": "Person",
        "text": "Gesagt",
        "label": "Stimmung",
    }
    outcome = command("run", "desk.yaml", f"model.name={tiny_model}", "model.quantization=null")
    assert "shifts count unweighted" in outcome.err
    manifest = json.loads(Path("runs/desk/model/prc_emo.json").read_text())
    assert sorted(manifest["labels"]) == ["chuffed", "fed up", "no: #1"]
    assert "exists already" in command("init", "desk.xlsx", code=2).err


@pytest.mark.parametrize(
    ("gib", "model", "shape"),
    [(24, "Qwen/Qwen3-8B", (4096, 12288, 36, 32)), (8, "Qwen/Qwen3-4B", (2560, 9728, 36, 32))],
)
def test_the_recipe_suits_the_gpu(command, monkeypatch, tmp_path, gib, model, shape):
    gpu = hardware.Machine("cuda", torch.bfloat16, gib * hardware.GIB)
    monkeypatch.setattr(hardware, "this_machine", lambda: gpu)
    command("init", write_csv(tmp_path / "chats.csv", chats()), "-o", "sub/mine.yaml")
    recipe = load_recipe("sub/mine.yaml")
    assert (recipe.model.name, recipe.data.path) == (model, str(tmp_path / "chats.csv"))
    require_fit(qwen3_config(*shape), True, gpu, "")


def test_the_recipe_has_room_for_the_longest_utterance(command, tmp_path, tiny_model):
    rows = chats()
    rows[0]["text"] = "很长的一句话" * 300
    command("init", write_csv(tmp_path / "chats.csv", rows))
    command("prompts", "chats.yaml", f"model.name={tiny_model}")
    assert load_recipe("chats.yaml").prompt.max_tokens > 5400


def test_no_label_reaches_the_prompts_through_the_recipe(command, tmp_path):
    signs = {"joy": "plus", "anger": "minus", "neutral": "zero"}
    rows = [row | {"speaker": signs[row["label"]]} for row in chats()]
    rows = [{key.replace("speaker", "sign"): value for key, value in row.items()} for row in rows]
    rows[-1]["label"] = "only in test"
    command("init", write_csv(tmp_path / "chats.csv", rows))
    data = load_recipe("chats.yaml").data
    assert (data.columns.speaker, data.labels) == ("none", None)


def test_a_role_a_time_or_a_whole_chats_label_is_not_taken_for_a_turns(command, tmp_path):
    rows = [{k: v for k, v in row.items() if k != "label"} for row in chats()]
    other = [
        row | {"Side": {"Ann": "in", "Bob": "out"}[row["speaker"]], "Logged": f"10:0{n % 7}"}
        for n, row in enumerate(rows)
    ]
    error = command("init", write_csv(tmp_path / "a.csv", other), code=2).err
    assert "a.csv is labelled" in error
    whole = [row | {"emotion": ("joy", "anger")[int(row["dialogue_id"][-1]) % 2]} for row in rows]
    written = command("init", write_csv(tmp_path / "b.csv", whole)).out
    assert "label: ???  # candidates: emotion" in written
    assert "still to be chosen" in command("run", "b.yaml", code=2).err


def test_other_languages_get_a_multilingual_model(command, monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "this_machine", lambda: hardware.Machine("cpu", torch.float32, 1))
    rows = [row | {"text": f"Das Paket {n} war so in Ordnung"} for n, row in enumerate(chats())]
    command("init", write_csv(tmp_path / "chats.csv", rows))
    assert "multilingual" in load_recipe("chats.yaml").model.name
    command("init", bundled("configs") / "demo.csv")
    assert "SmolLM2" in load_recipe("demo.yaml").model.name


def test_a_file_with_no_labels_gets_the_labels_that_the_user_types(command, monkeypatch):
    write_csv(Path("raw.csv"), without(chats(), "label", "split"))
    assert "data.labels=neutral," in command("init", "raw.csv", code=2).err
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "prompt", lambda question: "Calm, fed up: very, No")
    command("init", "raw.csv")
    recipe = load_recipe("raw.yaml")
    assert (recipe.family.name, recipe.data.labels) == ("zero-shot", ("calm", "fed up: very", "no"))


def test_settings_reach_the_recipe_and_another_category_is_no_label(command):
    rows = [row | {"device": row["label"][:2] + "x"} for row in chats()]
    write_csv(Path("raw.csv"), without(rows, "label", "split"))
    settings = ["data.labels=up,down", "data.speakers=Ann", "data.label_map={a: up}"]
    command("init", "raw.csv", *settings)
    recipe = load_recipe("raw.yaml")
    assert recipe.family.name == "zero-shot" and not recipe.data.columns.label
    assert (recipe.data.speakers, recipe.data.label_map) == (("ann",), {"a": "up"})
