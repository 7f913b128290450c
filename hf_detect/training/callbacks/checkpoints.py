"""Marking each checkpoint as complete and as this run's, and deleting older ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformers import TrainerCallback, TrainerControl, TrainerState

from ...output.checkpoints import list_checkpoints
from ...output.directory import OutputDir
from ...output.fingerprint import Fingerprint
from ...utils.processes import wait_for_main_process
from ..arguments import DetectorArguments


class CheckpointCallback(TrainerCallback):
    """Calls `on_checkpoint` in the process that saved a checkpoint, except in a search, which keeps no model."""

    def on_save(self, args: DetectorArguments, state: TrainerState, control: TrainerControl, **_others: object) -> None:
        if args.should_save and not state.is_hyper_param_search:
            self.on_checkpoint(args.output_path / f"checkpoint-{state.global_step}")

    def on_checkpoint(self, checkpoint: Path) -> None:
        """Act on the folder of a new checkpoint."""
        raise NotImplementedError


class FingerprintCallback(TrainerCallback):
    """Writes the run's fingerprint into each complete checkpoint, and applies `save_total_limit`.

    Trainer's rotation would delete any `checkpoint-*`, even a user's, and before the new one is complete.
    """

    def __init__(self) -> None:
        self.fingerprint: Fingerprint | None = None
        self._out: OutputDir | None = None
        self._limit: int | None = None
        self._inputs: list[str] = []
        self._is_in_epoch = False

    @contextmanager
    def rotating(self, out: OutputDir, args: DetectorArguments, named: Path | None) -> Iterator[None]:
        """Take over the rotation of checkpoints for the length of a run, in the main process.

        Args:
            named: A checkpoint that the user named to resume from. It is an input, and stays.
        """
        self._out = out
        self._inputs = [path.name for path in list_checkpoints(out.path) if named and path.samefile(named)]
        self._limit = args.save_total_limit
        args.save_total_limit = None
        try:
            yield
        finally:
            self._out = None
            args.save_total_limit = self._limit

    def before_save(self, checkpoint: Path) -> None:
        """Make room for a checkpoint of this run. Trainer has no event for this, so `save_model` calls it."""
        if self._out is not None and checkpoint.parent.resolve() == self._out.path.resolve():
            self._out.begin_checkpoint(checkpoint.name)

    def on_epoch_begin(self, *_args: object, **_others: object) -> None:
        self._is_in_epoch = True

    def on_epoch_end(self, *_args: object, **_others: object) -> None:
        self._is_in_epoch = False

    def on_save(self, args: DetectorArguments, state: TrainerState, control: TrainerControl, **_others: object) -> None:
        """Write the fingerprint into the new checkpoint if it is complete, and delete those over the limit."""
        if state.is_hyper_param_search:
            return
        if args.world_size > 1 and args.distributed_state is not None:
            wait_for_main_process()  # which writes the most
            args.distributed_state.wait_for_everyone()  # each process writes a part
        name = f"checkpoint-{state.global_step}"
        is_last = control.should_training_stop
        # The last step is saved twice, and only the second time with its epoch's evaluation.
        is_complete = not (is_last and self._is_in_epoch and args.save_strategy == "epoch")
        if args.should_save and is_complete and self.fingerprint is not None:
            self.fingerprint.write(args.output_path / name, is_last)
        if self._out is None:
            return
        self._out.end_checkpoint(name)
        if is_complete and self._limit is not None and self._limit > 0:
            needed = [name]
            if state.best_model_checkpoint:
                needed.append(Path(state.best_model_checkpoint).name)
            by_priority = list(dict.fromkeys([*needed, *reversed(self._out.complete_checkpoints())]))
            self._out.remove_checkpoints(keep=[*needed, *by_priority[: self._limit], *self._inputs])

    def on_train_end(self, args: DetectorArguments, state: TrainerState, *_args: object, **_others: object) -> None:
        """With a limit of one checkpoint, keep only the best, since the latest is no longer needed to resume."""
        if self._out is not None and self._limit == 1 and state.best_model_checkpoint:
            self._out.remove_checkpoints(keep=[Path(state.best_model_checkpoint).name, *self._inputs])
