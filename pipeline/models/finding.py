"""Find the model that a user names: a folder, a run, or a repository on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import MANIFEST

HUB_NAME = re.compile(
    r"(?P<prefix>hf:/+)?(?P<repo>(?P<owner>\w[\w-]*)/\w[\w.-]*)(@(?P<revision>.+))?"
)


def find_model(name: str | os.PathLike[str], revision: str | None = None) -> Path:
    """The model's folder. One on the Hub is OWNER/NAME or OWNER/NAME@REVISION."""
    path = Path(name).expanduser()
    for folder in (path, path / "model"):
        if (folder / MANIFEST).is_file():
            if revision:
                raise UserError(f"{path} is a folder here, and only a Hub model has revisions.")
            return folder.absolute()
    cause = f"{path} holds no {MANIFEST}" if path.is_dir() else f"{path} is not a folder"
    hub = HUB_NAME.fullmatch(path.as_posix())
    # A mistyped path must not load whatever a stranger has put on the Hub under that name.
    if hub and (hub["prefix"] or not (hub["owner"] == "runs" or Path(hub["owner"]).exists())):
        return _download(hub["repo"], revision or hub["revision"])
    raise UserError(f"{cause}. Give the model/ folder of a run that has finished training.")


def _download(repo: str, revision: str | None) -> Path:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import EntryNotFoundError

    from ..llm.hub import fetching

    with fetching(repo):
        try:
            # First, so that some other kind of model is not downloaded whole.
            manifest = HfApi().hf_hub_download(repo, MANIFEST, revision=revision)
        except (EntryNotFoundError, OSError) as error:
            raise UserError(
                f"{repo} is not a folder here, nor a prc-emo model on the Hub that you can read. "
                f"For a private one, log in with `hf auth login`. The Hub's client said: {error}"
            ) from error
        commit = Path(str(manifest)).parent.name
        return Path(str(HfApi().snapshot_download(repo, revision=commit)))
