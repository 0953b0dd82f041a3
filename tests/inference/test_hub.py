import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from prc_emo import EmotionRecognizer
from prc_emo.llm import hub
from stand_in_hub import TOKEN, Repo, running_hub
from support import assert_same_predictions, json_lines

TURNS = [[("Ann", "Item 1 is wonderful"), ("Bob", "Item 2 is outrageous")]]


@pytest.fixture
def repos(monkeypatch, tmp_path):
    with running_hub() as (address, found):
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        hub.is_offline.cache_clear()
        yield found
    hub.is_offline.cache_clear()


def test_a_pushed_model_is_private_and_predicts_the_same(command, plain_run, full_run, repos):
    shutil.copytree(plain_run / "model", "mine")
    Path("mine/customers.csv").write_text("my own notes")
    assert "--with-text" in command("push", full_run[0], "me/moods", code=2).err and not repos
    command("push", full_run[0], "me/moods", "--with-text")
    [earlier] = list(repos["me/moods"].commits)[1:]
    out = command("push", "mine", "me/moods").out
    _, files = repos["me/moods"].at("main")
    assert repos["me/moods"].private and "which is private" in out
    assert not any(name.startswith(("bank", "customers")) for name in files)
    [expected], [found] = (
        EmotionRecognizer.from_pretrained(name).predict(TURNS) for name in (plain_run, "me/moods")
    )
    assert_same_predictions(found, expected)
    [name] = re.findall(r"me/moods@\w+", out)
    command("predict", f"hf://{name}", plain_run / "data/test.jsonl", "-o", "out.jsonl")
    assert_same_predictions(
        json_lines(Path("out.jsonl")), json_lines(plain_run / "predictions.jsonl")
    )
    assert EmotionRecognizer.from_pretrained("me/moods", revision=earlier).manifest.retrieval.k
    command("export", "me/moods")
    assert not any(path.is_symlink() for path in Path("moods-adapter").rglob("*"))


def test_nothing_is_made_public_or_overwritten_by_accident(command, plain_run, repos, monkeypatch):
    repos["me/open"] = Repo(private=False)
    repos["me/other"] = Repo(True, {"1" * 40: {"model.safetensors": b"weights"}})
    assert "is public" in command("push", plain_run, "me/open", code=2).err
    assert "other files" in command("push", plain_run, "me/other", code=2).err
    assert all(len(repo.commits) == 1 for repo in repos.values())
    assert "nor a prc-emo model" in command("export", "me/other", code=2).err
    command("push", plain_run, "runs/demo", "--public")
    assert not repos["runs/demo"].private
    assert "is not a folder" in command("export", "runs/demo", code=2).err
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "hf auth login" in command("push", plain_run, "me/new", code=2).err
