"""Fetch a public benchmark's official files, at a fixed commit, into the user's cache."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import cache_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    url: str
    files: dict[str, str | None]  # name -> SHA-256; None where only the commit pins the file


_GITHUB = "https://raw.githubusercontent.com"
RELEASES = {
    "meld": Release(
        f"{_GITHUB}/declare-lab/MELD/2d2011b409d3ca2d7e94460cd007d434b1d0a102/data/MELD/",
        {
            "train_sent_emo.csv": (
                "d2fa2d6529cf03cac2989efec05c9b27d8fd2f4c8fc5974c7ae88aa537fa02db"
            ),
            "dev_sent_emo.csv": "2e89c6f8aa182d6f62f8c6331aece905ac7273ca4999660bfb5213e1d0370c1c",
            "test_sent_emo.csv": "8d37103938f7067600839fe29d5a114a6cd1bcdafb75bec101e06464c5006888",
        },
    ),
    "emorynlp": Release(
        f"{_GITHUB}/emorynlp/emotion-detection/289b967a34556f0d86b52ea36571c2a0c90740ae/json/",
        {
            "emotion-detection-trn.json": None,
            "emotion-detection-dev.json": (
                "177f0b8ae5442045ea60e6f7940e14b1a8c15c704201f01da1ba74943f99086e"
            ),
            "emotion-detection-tst.json": None,
        },
    ),
}
BY_HAND = {
    "iemocap": "IEMOCAP is licensed by USC: request it at https://sail.usc.edu/iemocap/ and "
    "unpack it",
    "dailydialog": "DailyDialog has no versioned official download: get train.zip, "
    "validation.zip and test.zip from http://yanran.li/dailydialog or from the mirror at "
    "https://huggingface.co/datasets/roskoN/dailydialog",
}


def download(dataset: str, setting: str) -> Path:
    """The folder with the dataset's files. `setting` is the key that would name a local copy."""
    if dataset in BY_HAND:
        raise UserError(f"{BY_HAND[dataset]}, then set {setting} to the folder.")
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    release, folder = RELEASES[dataset], cache_folder() / "datasets" / dataset
    for name, checksum in release.files.items():
        if not (folder / name).exists():
            log.info("Downloading %s", release.url + name)
        try:
            pooch.retrieve(release.url + name, checksum, name, folder)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot download {release.url + name}: {error}\n"
                f"If you have the dataset, set {setting} to its folder."
            ) from error
    return folder
