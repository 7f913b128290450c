"""Marking each checkpoint as whole and as one run's, and deleting older ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ...ledger import Ledger
from ...model_folder import CHECKPOINT_FILES, RUN_RECORD, checkpoints
from ...process_state import wait_for_main_process
from ..identity import Job, record_run
from ..output_dir import remove_checkpoints


class CheckpointCallback(TrainerCallback):
    """Acts on each new checkpoint, in the process that saved it. A search's are only steps to its figures."""

    def on_save(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if args.should_save and not state.is_hyper_param_search:
            self.on_checkpoint(Path(args.output_dir, f"checkpoint-{state.global_step}"))

    def on_checkpoint(self, checkpoint: Path) -> None:
        raise NotImplementedError


class RecordCallback(TrainerCallback):
    """Also takes over `save_total_limit`: Trainer would delete any `checkpoint-*`, before the new one is whole."""

    def __init__(self) -> None:
        self.job: Job = {}
        self._ledger: Ledger | None = None
        self._limit: int | None = None
        self._given: list[str] = []
        self._others: set[str] = set()
        self._is_in_epoch = False

    @contextmanager
    def keeping(self, ledger: Ledger, args: Any, given: Path | None) -> Iterator[None]:
        """For the main process. A checkpoint that was `given` by its name is an input, and stays."""
        self._ledger, self._limit, args.save_total_limit = ledger, args.save_total_limit, None
        self._given = [path.name for path in checkpoints(ledger.folder) if given and path.samefile(given)]
        try:
            yield
        finally:
            self._ledger, args.save_total_limit = None, self._limit

    def before_save(self, checkpoint: Path) -> None:
        if (ledger := self._ledger) is not None and checkpoint.parent.resolve() == ledger.folder.resolve():
            ledger.remove(ledger.under(checkpoint.name))
            self._others = set(ledger.present([f"{checkpoint.name}/**/*"]))
            ledger.start_writing([f"{checkpoint.name}/{pattern}" for pattern in CHECKPOINT_FILES])

    def on_epoch_begin(self, *_args: Any, **_others: Any) -> None:
        self._is_in_epoch = True

    def on_epoch_end(self, *_args: Any, **_others: Any) -> None:
        self._is_in_epoch = False

    def on_save(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if state.is_hyper_param_search:
            return
        if args.world_size > 1:
            wait_for_main_process()  # which writes the most
            args.distributed_state.wait_for_everyone()  # each process writes a part
        name, is_last = f"checkpoint-{state.global_step}", control.should_training_stop
        # The last step is saved twice, and only the second time with its epoch's evaluation.
        is_whole = not (is_last and self._is_in_epoch and args.save_strategy == "epoch")
        if args.should_save and is_whole:
            record_run(Path(args.output_dir, name), self.job, is_last=is_last)
        if (ledger := self._ledger) is not None:
            ledger.end_writing(set(ledger.present([f"{name}/**/*"])) - self._others)
            if is_whole and self._limit is not None and self._limit > 0:
                whole = [
                    path.name for path in checkpoints(ledger.folder) if f"{path.name}/{RUN_RECORD}" in ledger.files
                ]
                needed = [name, *([Path(state.best_model_checkpoint).name] if state.best_model_checkpoint else [])]
                kept = list(dict.fromkeys([*needed, *reversed(whole)]))[: self._limit]
                remove_checkpoints(ledger, keep=[*needed, *kept, *self._given])

    def on_train_end(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if self._ledger is not None and self._limit == 1 and state.best_model_checkpoint:
            remove_checkpoints(self._ledger, keep=[Path(state.best_model_checkpoint).name, *self._given])
