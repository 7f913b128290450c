"""Pushing a copy of a finished model's files to the Hub."""

import json
import re
from pathlib import Path

from huggingface_hub import CommitInfo, HfApi
from huggingface_hub.errors import HTTPError

from ..errors import InputError, first_line
from ..model.remote_code import CARD_WITHOUT_METRICS
from .atomic import write_json, write_text
from .model_card import adopt_card
from .model_files import WEIGHT_FILES, model_files

NAME_IN_EXPORT_SNIPPET = re.compile(r'(?<=Detector\.from_pretrained\()"(?:[^"\\\n]|\\.)*"')


def create_repository(api: HfApi, name: str, private: bool | None, branch: str | None = None) -> str:
    """Create a repository unless it exists, and return its full name. Refuse a public one if `private` is true."""
    try:
        repo_id = api.create_repo(name, private=private, exist_ok=True).repo_id
        # A repository that exists stays as it is, whatever `private` asks for.
        is_exposed = private and api.repo_info(repo_id).private is False
        if branch is not None and not is_exposed:
            api.create_branch(repo_id, branch=branch, exist_ok=True)
    except (HTTPError, OSError, ValueError) as error:
        raise InputError(
            f"Cannot push to {name!r}: {first_line(error)}\nRun `hf auth login` with a token that may write."
        ) from error
    if is_exposed:
        raise InputError(
            f"{repo_id} exists and is public, but a private repository was asked for. Make it private on the Hub, "
            "or choose another name."
        )
    return repo_id


def _remove_local_names(folder: Path, repo_id: str) -> None:
    """Make the card name the repository, and take the paths and file names of this machine out of it and the config."""
    card = folder / "README.md"
    if not card.exists():  # or the card of an earlier push would stay, with the metrics of other weights
        write_text(card, CARD_WITHOUT_METRICS)
    adopt_card(folder, repo_id)
    write_text(card, NAME_IN_EXPORT_SNIPPET.sub(lambda _: json.dumps(repo_id), card.read_text(encoding="utf-8")))
    config = json.loads((folder / "config.json").read_bytes())
    if (config.get("text_config") or {}).pop("_name_or_path", None):  # earlier releases stored the backbone's path
        write_json(folder / "config.json", config)


def push_copy(folder: Path, name: str, private: bool | None) -> CommitInfo:
    """Upload the model in `folder`, and return the commit. The folder must be a copy, since its card is rewritten."""
    api = HfApi()
    repo_id = create_repository(api, name, private)
    _remove_local_names(folder, repo_id)
    try:
        return api.upload_folder(
            repo_id=repo_id,
            folder_path=folder,
            allow_patterns=model_files(folder),
            # Weights of an earlier push, in other shards or as ONNX, would be loaded in place of the new ones.
            delete_patterns=list(WEIGHT_FILES),
            commit_message="Upload the detector",
        )
    except Exception as error:  # a proxy's page or a failed transfer can surface as any type
        raise InputError(
            f"The push to {repo_id} failed: {first_line(error)}\n"
            "Try again. If it was refused, first run `hf auth login` with a token that may write."
        ) from error
