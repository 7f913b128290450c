"""Publishing to the Hub. Only listed files go up: never results/, which may hold answers or quote texts."""

import logging
import re
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import HTTPError

from ...errors import InputError, first_line
from ...model_folder import RUN_RECORD, model_files
from .checkpoints import CheckpointCallback

logger = logging.getLogger(__name__)

RESUMING_FILES = re.compile(
    r"adapter_(config\.json|model\.safetensors)|(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth"
    rf"|trainer_state\.json|{re.escape(RUN_RECORD)}"
)


class HubCallback(CheckpointCallback):
    """Creates the repository at once, so that no run is spent on a push that cannot happen."""

    def __init__(
        self, args: Any, token: str | None = None, revision: str | None = None, private: bool | None = None
    ) -> None:
        self.api, self.strategy = HfApi(token=token or args.hub_token), args.hub_strategy
        self.revision, private = revision or args.hub_revision, args.hub_private_repo if private is None else private
        name = args.hub_model_id or Path(args.output_dir).resolve().name
        try:
            self.repo_id: str = self.api.create_repo(name, private=private, exist_ok=True).repo_id
            # A repository that exists stays as it is, whatever `private` asks for.
            is_exposed = private and self.api.repo_info(self.repo_id).private is False
            if self.revision is not None and not is_exposed:
                self.api.create_branch(self.repo_id, branch=self.revision, exist_ok=True)
        except (HTTPError, OSError, ValueError) as error:
            raise InputError(
                f"Cannot push to {name!r}: {first_line(error)}\nRun `hf auth login` with a token that may write."
            ) from error
        if is_exposed:
            raise InputError(
                f"{self.repo_id} exists and is public, but --hub_private_repo is true. Make it private on the Hub, "
                "or choose another --hub_model_id."
            )

    def _upload(self, folder: Path, names: list[str], message: str, **options: Any) -> Any:
        return self.api.upload_folder(
            repo_id=self.repo_id,
            folder_path=folder,
            allow_patterns=names,
            commit_message=message,
            revision=self.revision,
            **options,
        )

    def push_model(self, folder: Path, message: str = "End of training", blocking: bool = True) -> Any:
        # Weights from an earlier push would be loaded in place of new ones that are sharded differently.
        options = {"delete_patterns": "model*.safetensors*", "run_as_future": not blocking}
        try:
            commit = self._upload(folder, model_files(folder), message, **options)
        except Exception as error:  # as for a checkpoint
            raise InputError(f"The model is safe in {folder}, but the push failed: {first_line(error)}") from error
        logger.info("%s to %s.", "Pushed" if blocking else "Pushing", self.repo_id)
        return commit

    def on_checkpoint(self, checkpoint: Path) -> None:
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
        except Exception as error:  # a proxy's page or a failed transfer can surface as any type
            logger.warning("Training goes on, but %s was not pushed: %s", checkpoint.name, first_line(error))
