import json
import random
from pathlib import Path

import pytest

from prc_emo.core.storage import digests
from prc_emo.runs.folder import RunFolder
from support import ChatServer, chats, json_lines, stages_run, write_csv

RUN = Path("run")
ALL = ["prepare", "knowledge", "teacher", "bank", "prompts", "curriculum", "train", "evaluate"]


def test_a_run_writes_its_files_and_reruns_only_what_is_stale(command, quick, tmp_path):
    assert stages_run(command("run", *quick)) == ALL
    for name in ("recipe.yaml", "curriculum.csv", "model", "metrics.json", "report.html"):
        assert (RUN / name).exists()
    assert (RUN / "curriculum.csv").read_text().startswith("dialogue_id,difficulty,bucket\n")
    first = json_lines(RUN / "predictions.jsonl")[0]
    assert list(first) == [
        "dialogue_id",
        "turn",
        "speaker",
        "text",
        "label",
        "gold",
        "probabilities",
    ]
    assert sum(first["probabilities"].values()) == pytest.approx(1)

    assert stages_run(command("run", *quick)) == []
    assert stages_run(command("run", RUN / "recipe.yaml")) == []
    assert stages_run(command("run", *quick, "train.checkpoint_seconds=5")) == []
    assert stages_run(command("run", *quick, "seed=7")) == ["train", "evaluate"]
    assert stages_run(command("run", *quick, "seed=7", "prompt.window=0", "prompt.stride=1")) == [
        *("prompts", "train", "evaluate")
    ]
    (RUN / "metrics.json").unlink()
    assert stages_run(command("run", RUN / "recipe.yaml")) == ["evaluate"]
    assert stages_run(command("curriculum", RUN / "recipe.yaml", "--again")) == ["curriculum"]

    rows = chats()
    rows[-1]["text"] = "A changed test utterance"
    write_csv(tmp_path / "chats.csv", rows)
    again = stages_run(command("run", RUN / "recipe.yaml"))
    assert "prepare" in again and "evaluate" in again and "train" not in again


def test_shuffled_test_labels_change_no_prompt_and_no_prediction(
    command, quick, tmp_path, monkeypatch
):
    rows, runs, servers = chats(), [Path("a"), Path("b")], [ChatServer(), ChatServer()]
    held_out = [row for row in rows if row["split"] == "test"]
    for run, server in zip(runs, servers, strict=True):
        monkeypatch.setenv("PRC_EMO_CACHE", str(tmp_path / f"cache-{run}"))
        write_csv(tmp_path / "chats.csv", rows)
        with server.running() as llm:
            command("run", *quick, *llm, "retrieval.k=3", f"output={run}")
        labels = random.Random(1).sample([row["label"] for row in held_out], len(held_out))
        for row, label in zip(held_out, labels, strict=True):
            row["label"] = label
    assert sorted(servers[0].prompts) == sorted(servers[1].prompts)
    for name in ("train", "dev", "test"):
        assert len({(run / "prompts" / f"{name}.safetensors").read_bytes() for run in runs}) == 1
    a, b = (json_lines(run / "predictions.jsonl") for run in runs)
    assert [row.pop("gold") for row in a] != [row.pop("gold") for row in b]
    assert a == b


def test_unlabelled_turns_are_context_only(command, quick, tmp_path):
    rows = [row | {"label": ""} if row["speaker"] == "Ann" else row for row in chats()]
    write_csv(tmp_path / "chats.csv", rows)
    command("run", *quick)
    assert {row["speaker"] for row in json_lines(RUN / "predictions.jsonl")} == {"Bob"}
    trained = json.loads((RUN / "training.json").read_text())["epochs"][-1]["utterances"]
    assert trained == sum(row["split"] == "train" and row["speaker"] == "Bob" for row in rows)
    assert "\nAnn: Item" in command("prompts", *quick, "--show", 1).out


def test_a_folder_with_other_files_is_not_used(command, quick):
    (RUN / "data").mkdir(parents=True)
    (RUN / "data" / "mine.txt").write_text("precious")
    assert "holds other files" in command("prepare", *quick, code=2).err
    assert (RUN / "data" / "mine.txt").read_text() == "precious"


def test_an_input_inside_a_stages_output_is_not_replaced(command, quick):
    command("prepare", *quick)
    assert "would be replaced" in command("prepare", *quick, "data.path=run/data", code=2).err


def test_a_second_run_on_the_same_folder_is_refused(command, quick):
    command("prepare", *quick)
    with RunFolder(RUN).locked():
        assert "Another run is using" in command("prepare", *quick, code=2).err


def test_a_failed_stage_leaves_the_finished_one_as_it_was(command, quick, tmp_path):
    command("prepare", *quick)
    before = digests(RUN, ["data", "recipe.yaml"])
    command("prepare", *quick, "data.labels=[joy,anger]", code=2)
    assert digests(RUN, ["data", "recipe.yaml"]) == before
