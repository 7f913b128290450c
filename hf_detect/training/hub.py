"""Publishing to the Hub. Only listed files go up: never results/, which quotes users' texts."""

import logging
import re
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import HTTPError

from ..errors import InputError, first_line
from ..model_folder import model_files
from .checkpoints import RUN_RECORD

logger = logging.getLogger(__name__)

RESUMING_FILES = re.compile(
    r"adapter_(config\.json|model\.safetensors)|(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth"
    rf"|trainer_state\.json|{re.escape(RUN_RECORD)}"
)


class Publisher:
    """Stands in for Trainer's own push, which uploads the whole output folder."""

    def __init__(self, args: Any) -> None:
        self.api, self.strategy, self.revision = HfApi(token=args.hub_token), args.hub_strategy, args.hub_revision
        name = args.hub_model_id or Path(args.output_dir).resolve().name
        try:
            self.repo_id: str = self.api.create_repo(name, private=args.hub_private_repo, exist_ok=True).repo_id
            if self.revision is not None:
                self.api.create_branch(self.repo_id, branch=self.revision, exist_ok=True)
        except (HTTPError, OSError, ValueError) as error:
            raise InputError(
                f"Cannot push to {name!r}: {first_line(error)}\nRun `hf auth login` with a token that may write."
            ) from error

    def _upload(self, folder: Path, names: list[str], message: str, **options: Any) -> None:
        self.api.upload_folder(
            repo_id=self.repo_id,
            folder_path=folder,
            allow_patterns=names,
            commit_message=message,
            revision=self.revision,
            **options,
        )

    def push_model(self, folder: Path) -> None:
        try:
            # Weights from an earlier push would be loaded in place of new ones that are sharded differently.
            self._upload(folder, model_files(folder), "End of training", delete_patterns="model*.safetensors*")
        except (HTTPError, OSError) as error:
            raise InputError(f"The model is safe in {folder}, but the push failed: {first_line(error)}") from error

    def push_checkpoint(self, checkpoint: Path) -> None:
        if self.strategy == "end":
            return
        names, message = model_files(checkpoint), f"Training in progress, {checkpoint.name}"
        resuming = [path.name for path in checkpoint.iterdir() if RESUMING_FILES.fullmatch(path.name)]
        # Adapters never go to the top folder, where they would change how the merged model loads.
        adapters = "adapter_config.json" in resuming
        try:
            if not adapters:
                self._upload(checkpoint, names, message)
            if adapters or self.strategy != "every_save":
                folder = checkpoint.name if self.strategy == "all_checkpoints" else "last-checkpoint"
                self._upload(checkpoint, names + resuming, message, path_in_repo=folder)
        except (HTTPError, OSError) as error:
            logger.warning("Training goes on, but %s was not pushed: %s", checkpoint.name, first_line(error))
