"""Publishing to the Hub. Only listed files go up: never results/, which may hold answers or quote texts."""

import logging
import re
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, HfApi

from ...errors import InputError, first_line
from ...output.hub import create_repository
from ...output.model_files import FINGERPRINT_FILE, model_files
from ..arguments import DetectorArguments
from .checkpoints import CheckpointCallback

logger = logging.getLogger(__name__)

# What a push returns: its commit, or without blocking, a future of that.
Commit = CommitInfo | Future[CommitInfo]

RESUMING_FILES = re.compile(
    r"adapter_(config\.json|model\.safetensors)|(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth"
    rf"|trainer_state\.json|{re.escape(FINGERPRINT_FILE)}"
)


class HubCallback(CheckpointCallback):
    """Pushes checkpoints as `hub_strategy` says, and the finished model. Building one makes no request.

    It takes the place of Trainer's push, which would upload the whole output folder.
    """

    def __init__(
        self,
        args: DetectorArguments,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> None:
        self.api = HfApi(token=token or args.hub_token)
        self.strategy = args.hub_strategy
        self.revision = revision or args.hub_revision
        self.repo_id = args.hub_model_id or args.output_path.resolve().name
        self._is_main_process = args.process_index == 0
        self._private = args.hub_private_repo if private is None else private
        self._has_repository = False

    def create_repository(self) -> str:
        """Create the repository unless it exists, and return its full name.

        Call it before training, so that no run is spent on a push that cannot happen.
        """
        if not self._has_repository:
            self.repo_id = create_repository(self.api, self.repo_id, self._private, self.revision)
            self._has_repository = True
        return self.repo_id

    def _upload(self, folder: Path, names: list[str], message: str, **options: Any) -> Commit:
        return self.api.upload_folder(
            repo_id=self.repo_id,
            folder_path=folder,
            allow_patterns=names,
            commit_message=message,
            revision=self.revision,
            **options,
        )

    def push_model(self, folder: Path, message: str = "End of training", blocking: bool = True) -> Commit:
        """Upload the files of the finished model in `folder`, and return the commit."""
        # Weights from an earlier push would be loaded in place of new ones that are sharded differently.
        options = {"delete_patterns": "model*.safetensors*", "run_as_future": not blocking}
        try:
            commit = self._upload(folder, model_files(folder), message, **options)
        except Exception as error:  # a proxy's page or a failed transfer can surface as any type
            raise InputError(f"The model is safe in {folder}, but the push failed: {first_line(error)}") from error
        logger.info("%s to %s.", "Pushed" if blocking else "Pushing", self.repo_id)
        return commit

    def on_checkpoint(self, checkpoint: Path) -> None:
        """Push the checkpoint as `hub_strategy` says. A failure is only a warning, so that training continues."""
        if self.strategy == "end" or not self._is_main_process:
            return
        names = model_files(checkpoint)
        message = f"Training in progress, {checkpoint.name}"
        resuming = [path.name for path in checkpoint.iterdir() if RESUMING_FILES.fullmatch(path.name)]
        # Adapters never go to the top folder, where they would change how the merged model loads.
        has_adapters = "adapter_config.json" in resuming
        try:
            if not has_adapters:
                self._upload(checkpoint, names, message)
            if has_adapters or self.strategy != "every_save":
                folder = checkpoint.name if self.strategy == "all_checkpoints" else "last-checkpoint"
                self._upload(checkpoint, names + resuming, message, path_in_repo=folder)
        except Exception as error:  # a proxy's page or a failed transfer can surface as any type
            logger.warning("Training continues, but %s was not pushed: %s", checkpoint.name, first_line(error))
