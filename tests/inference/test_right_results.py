"""A saved model gives the right result, or says why it cannot."""

import json
import shutil
import stat
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from prc_emo import EmotionRecognizer, UserError
from prc_emo.data.dialogue import load_split
from prc_emo.training.monitor import Monitor
from support import (
    ChatServer,
    chats,
    completion,
    json_lines,
    prompt_of,
    read_csv,
    write_csv,
)

FORMAT_1 = Path(__file__).parents[1] / "models" / "format-1"


def recognizer_of(full_run):
    run, server = full_run
    return EmotionRecognizer.from_pretrained(run, dict([server.split("=")]))


def test_a_training_dialogue_is_never_shown_its_own_labels(full_run):
    recognizer, dialogue = recognizer_of(full_run), load_split(full_run[0], "train")[0]
    turns = [(turn.speaker, turn.text) for turn in dialogue.turns]
    shapes = recognizer.predict([turns, turns[:1], [*turns, ("Ann", "More")]], explain=True)
    live = recognizer.conversation()
    rows = [row for rows in shapes for row in rows] + [live.add(*turn, True) for turn in turns]
    shown = {found.text for row in rows for found in row.explanation.demonstrations}
    assert shown and not shown & {text for _, text in turns}


def test_a_model_remembers_its_columns_and_label_map(command, quick):
    rows = [
        {"ticket_id": r["dialogue_id"], "role": r["speaker"], "message": "Ticket update"}
        | {"English": r["text"], "Nr": number, "Tone": r["label"].replace("anger", "fed up")}
        for number, r in enumerate(chats())
    ]
    write_csv(Path("chats.csv"), rows[::-1])
    columns = [f"data.columns.{pair}" for pair in ("text=English", "turn=Nr", "label=Tone")]
    command("run", *quick, *columns, "data.label_map={Fed up: anger}")
    outcome = command("predict", "run", "chats.csv", "-o", "out.jsonl")
    last = json_lines(Path("out.jsonl"))[-1]
    assert (last["text"], last["turn"]) == (rows[0]["English"], 0) and "weighted F1" in outcome.err
    command("predict", "run", "chats.csv", "data.columns.text=message", "-o", "out.jsonl")
    assert json_lines(Path("out.jsonl"))[0]["text"] == "Ticket update"
    assert "weighted F1" in command("predict", "run", "run/data/test.jsonl").err


def test_synonyms_are_scored_and_labels_that_the_model_cannot_say_stop_the_score(
    command, plain_run
):
    def last_line(names, *settings):
        rows = [row | {"label": names.get(row["label"], row["label"])} for row in chats()]
        said = command("predict", plain_run, write_csv(Path("new.csv"), rows), *settings).err
        return said.splitlines()[-1]

    plain = last_line({})
    assert "weighted F1" in plain == last_line({"joy": "Joyful", "neutral": "neutre"})
    refused = last_line({"joy": "powerful"})
    assert "cannot say (powerful " in refused and "F1" not in refused
    assert last_line({"joy": "powerful"}, "data.label_map={powerful: joy}") == plain


def test_settings_that_can_have_no_effect_are_refused(command, quick, plain_run):
    Path("empty").mkdir()
    Path("typo").mkdir()
    Path("typo/recognition.jinja").write_text("{% macro anwser(speaker) %}x{% endmacro %}")
    for arguments, message in {
        ("prompts", *quick, "classic.width=3"): "no use for classic.width",
        ("prepare", "classic", "train.lora_rank=3"): "no use for train.lora_rank",
        ("prompts", *quick, "knowledge.model=x"): "has knowledge off",
        ("prompts", *quick, "prompt.templates=empty"): "holds none of",
        ("prompts", *quick, "prompt.templates=typo"): 'Did you mean "answer"',
        ("convert", "chats.csv", "data.limit=1"): "is for training",
        ("predict", plain_run, "chats.csv", "data.test_share=0.3"): "is for training",
        ("predict", plain_run, "chats.csv", "knowledge.enabled=true"): "made without",
        ("predict", plain_run, "chats.csv", "retrieval.encoder=x"): "made without",
    }.items():
        assert message in command(*arguments, code=2).err


def test_a_template_may_replace_one_macro(command, quick):
    Path("mine").mkdir()
    Path("mine/recognition.jinja").write_text(
        "{% macro answer(who) %}{{ who }} seems{% endmacro %}"
    )
    shown = command("prompts", *quick, "prompt.templates=mine", "--show", 1).out
    assert "Say how each speaker feels" in shown and "Ann seems⟦" in shown


def test_another_encoder_does_not_get_the_old_ones_revision(full_run):
    def revision(**changes):
        return EmotionRecognizer(full_run[0], changes).manifest.retrieval.encoder_revision

    assert revision() and revision(retrieval={"encoder": "other/model"}) is None


def zero(path):
    save_file({name: 0 * weight for name, weight in load_file(path).items()}, path)


def test_damaged_weights_a_cut_bank_and_another_base_are_refused(command, full_run, tiny_model):
    run, server = full_run
    file = run / "data" / "test.jsonl"
    for copy in "ab":
        shutil.copytree(run / "model", copy)
    shutil.copytree(FORMAT_1 / "model", "old")
    shutil.copytree(tiny_model, "base")
    command("predict", run, file, server, "model.name=base")
    for path in (
        "a/adapter_model.safetensors",
        "old/adapter_model.safetensors",
        "base/model.safetensors",
    ):
        zero(path)
    entries = Path("b/bank/entries.jsonl")
    entries.write_text("".join(entries.read_text().splitlines(True)[:5]))
    for model in ("a", "b", "old"):
        assert "is not as training left it" in command("predict", model, file, code=2).err
    assert "other weights" in command("predict", run, file, server, "model.name=base", code=2).err


def test_nan_is_no_text(plain_run):
    recognizer = EmotionRecognizer.from_pretrained(plain_run)
    with pytest.raises(UserError, match="text: is empty"):
        recognizer.predict([[("Ann", float("nan"))]])
    with pytest.raises(UserError, match="speaker: is empty"):
        recognizer.conversation().add(float("nan"), "Hello")


def test_knowledge_is_still_written_after_a_long_job(full_run):
    recognizer = recognizer_of(full_run)
    list(recognizer.in_turns(lambda: map(recognizer.passage, load_split(full_run[0], "dev")[:1])))
    [[row]] = recognizer.predict([[("Ann", "Never seen before")]], explain=True)
    assert row.explanation.explicit and not row.knowledge_missing


def test_a_row_whose_knowledge_failed_is_marked(command, full_run):
    def behave(body, _):
        return "is odd\nInterpret" in prompt_of(body) and completion("")

    write_csv(Path("new.csv"), [*chats()[:1], chats()[1] | {"text": "This is odd"}])
    with ChatServer(behave).running() as llm:
        for name in ("out.jsonl", "out.csv"):
            command("predict", full_run[0], "new.csv", llm[-1], "-o", name)
    assert [r.get("knowledge_missing") for r in json_lines(Path("out.jsonl"))] == [None, True]
    assert [row["knowledge_missing"] for row in read_csv(Path("out.csv"))] == ["", "True"]


def test_the_card_counts_what_the_kept_weights_saw(command, quick, monkeypatch):
    monkeypatch.setattr(Monitor, "best", property(lambda monitor: monitor.epochs[0]))
    command("train", *quick)
    record = json.loads(Path("run/training.json").read_text())
    seen = record["epochs"][0]["utterances"]
    assert seen < record["utterances"]
    assert f"on {seen} utterances" in Path("run/model/README.md").read_text()


def test_neutral_in_another_language_is_neutral(command, quick):
    rows = [row | {"label": row["label"].replace("neutral", "Нейтрально")} for row in chats()]
    write_csv(Path("chats.csv"), rows)
    said = command("run", *quick, "metric=micro_f1_without_neutral").err
    assert "Not on the emotion wheel" not in said


def test_the_cache_is_private_and_can_be_seen_and_cleared(command, quick):
    with ChatServer().running() as llm:
        for model in ("a", "b"):
            command("knowledge", *quick, *llm, "data.limit=1", f"knowledge.model=llm-{model}")
    file = Path("cache/knowledge.sqlite")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.chmod(0o644)
    assert "replies by llm-a" in command("cache").out and not file.stat().st_mode & 0o077
    command("cache", "--forget", "llm-a")
    assert b"llm-a" not in file.read_bytes() and b"llm-b" in file.read_bytes()
    command("cache", "--clear")
    assert not file.exists()


def test_export_says_when_training_text_goes_with_it(command, full_run, plain_run):
    assert "training utterances" in command("export", full_run[0], "-o", "a").out
    assert "training utterances" not in command("export", plain_run, "-o", "b").out


def test_a_character_that_xml_forbids_does_not_break_a_workbook(command, plain_run):
    from openpyxl import load_workbook

    Path("new.jsonl").write_text(json.dumps(chats()[0] | {"text": "a\uffffb"}))
    command("predict", plain_run, "new.jsonl", "-o", "out.xlsx")
    assert "a b" in list(load_workbook("out.xlsx").active.values)[1]


def test_the_version_and_a_traceback_can_be_asked_for(command):
    assert command("--version").out.startswith("prc-emo 0.")
    assert "Traceback" not in command("convert", "nothing.csv", code=2).err
    assert "Traceback" in command("--debug", "convert", "nothing.csv", code=2).err
