import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prc_emo
from prc_emo import EmotionRecognizer, UserError
from support import chats


def test_a_frame_gets_what_its_file_gets_and_keeps_its_index(command, plain_run):
    frame = pd.DataFrame(chats()).drop(columns="split").rename(columns={"text": "Gesagt"})
    frame["sent"] = pd.date_range("2025-01-01", periods=len(frame), freq="min")
    frame.loc[3, "Gesagt"], frame["speaker"] = np.nan, frame.speaker.astype("category")
    frame = frame.sample(frac=1, random_state=0).set_axis(np.arange(len(frame)) % 7)
    frame.to_csv("in.csv", index=False)
    before, recognizer = frame.copy(), EmotionRecognizer.from_pretrained(plain_run)
    found = recognizer.predict(frame, settings={"data.columns.text": "Gesagt"})
    command("predict", plain_run, "in.csv", "-o", "out.csv", "data.columns.text=Gesagt")
    expected = pd.read_csv("out.csv").set_axis(frame.index)
    assert list(found) == list(expected) and found.label.isna().sum() == 1
    added = list(found)[frame.shape[1] :]
    pd.testing.assert_frame_equal(found[added], expected[added], atol=1e-4)
    pd.testing.assert_frame_equal(
        found.drop(columns=added), before.rename(columns={"label": "gold"})
    )
    pd.testing.assert_frame_equal(frame, before)
    indexed = frame.rename(columns={"Gesagt": "text"}).set_index(["dialogue_id", "sent"])
    again = recognizer.predict(indexed)
    assert again.index.equals(indexed.index) and again.label.tolist() == found.label.tolist()
    with pytest.raises(UserError, match="the DataFrame: no text column"):
        recognizer.predict(frame)


def test_training_on_a_frame_is_training_on_its_file(command, quick, caplog):
    command("run", *quick)
    recipe, *pairs = quick
    settings = {k: v for k, v in (p.split("=") for p in pairs) if k not in ("data.path", "output")}
    frame = pd.DataFrame(chats())
    recognizer = prc_emo.train(frame, recipe, settings, "other")
    assert recognizer.manifest.id == json.loads(Path("run/model/prc_emo.json").read_text())["id"]
    assert Path("other/metrics.json").read_text() == Path("run/metrics.json").read_text()
    prc_emo.train(frame, recipe, settings, "other")
    assert not Path("other/earlier").exists()
    with pytest.raises(UserError, match=r'Did you mean "train\.epochs"'):
        prc_emo.train(frame, recipe, {"train.epoch": 1})
    frame.loc[4, "label"] = "jyo"
    with pytest.raises(UserError, match='the DataFrame, row 4: label "jyo"'):
        prc_emo.train(frame, recipe, settings | {"data.labels": ["anger", "joy", "neutral"]})


def test_without_a_recipe_it_takes_the_one_that_init_would_write(tiny_model):
    pd.DataFrame(chats()).drop(columns="label").to_csv("raw.csv", index=False)
    settings = {"model.name": tiny_model, "model.quantization": None, "data.labels": ["up", "down"]}
    recognizer = prc_emo.train(Path("raw.csv"), settings=settings)
    assert (recognizer.manifest.family, recognizer.labels) == ("zero-shot", ("up", "down"))
    assert Path("runs/raw/model").is_dir()
