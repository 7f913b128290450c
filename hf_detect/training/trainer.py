"""`DetectorTrainer`: from a model's name and rows of text to a finished detector."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from peft import PeftConfig, PeftModel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from transformers import (
    DataCollatorWithPadding,
    EarlyStoppingCallback,
    PreTrainedTokenizerBase,
    PrinterCallback,
    TrainerCallback,
    set_seed,
)
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK, TRAINING_ARGS_NAME
from transformers.trainer_utils import BestRun, TrainOutput
from transformers.training_args import TrainingArguments

from ..data.io.reader import Data
from ..errors import InputError, quoted_list
from ..model.modeling import DetectorModel
from ..output.checkpoints import Resume, asks_for_last
from ..output.directory import check_is_folder
from ..output.fingerprint import Fingerprint
from ..tasks.base import Plan, Task
from ..utils.devices import free_memory
from ..utils.out_of_memory import explain_out_of_memory
from ..utils.pretrained import without_progress_bars
from ..utils.processes import preserving_global_state
from ..utils.unasked_requests import without_hub_kernels
from . import evaluation
from .adapters import adapter_config, is_quantized, loading_options, with_adapters
from .arguments import as_detector_arguments, check_reporting
from .batches import Collator
from .callbacks.checkpoints import FingerprintCallback
from .callbacks.hub import Commit, HubCallback
from .callbacks.terminal import TerminalCallback, announce_run
from .distributed import WaitForMainCallback, on_main_process, prepare_sharding
from .fast.path import FastPath
from .fingerprint import trainer_fingerprint, weights_digest
from .linear_probe import fit_probe
from .preprocessing import Preprocessor
from .saving import ModelSaver, TrainedModel
from .search import apply_trial, default_objective, fixed_settings
from .setup import set_up
from .starting_point import StartingModel, StartingPoint, starting_point

logger = logging.getLogger(__name__)

LOADING_MEMORY_ADVICE = "Close other programs, use a smaller backbone, or add --use_peft (and --load_in_4bit)."
TRAINING_MEMORY_ADVICE = (
    "Lower --per_device_train_batch_size and raise --gradient_accumulation_steps to match, add "
    "--activation_checkpointing, lower --max_length, or train adapters with --use_peft (and --load_in_4bit)."
)


class DetectorTrainer(evaluation.EvaluatingTrainer):
    """A transformers `Trainer` for text detectors, which takes rows of text and labels.

    It builds a head for each label column and tokenises the texts. Arguments not listed here are those of `Trainer`.

    Args:
        model: A backbone, or a finished detector to fine-tune further: its name, its folder, or the loaded model.
        args: A `DetectorArguments`. The trainer works on a copy, `trainer.args`.
        train_dataset, eval_dataset: Rows with a text and labels: a Dataset, a DataFrame, a list of dicts or a file.
            Without `eval_dataset`, `args.dev_fraction` of the training rows are split off.
        data_collator: Pads `input_ids` and stacks `labels`. Giving one switches the fast path off.
        processing_class: The tokenizer, if it cannot be found by the model's name.
        model_init: Returns what `model` takes, anew for each call of `train`.
        compute_metrics: Adds to the built-in metrics. It gets the main head's logits and labels on the rows that
            have a majority label, and every head's under `.heads`.
        peft_config: Adapters to train along with the heads. `save_model` merges them.
        task, plan: A task or its name, and the heads from a recipe's `run.build_heads`.
    """

    def __init__(
        self,
        model: StartingModel | None = None,
        args: TrainingArguments | None = None,
        data_collator: Callable | None = None,
        train_dataset: Data = None,
        eval_dataset: Data = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        model_init: Callable[..., StartingModel] | None = None,
        compute_metrics: evaluation.ComputeMetrics | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Optimizer | None, LRScheduler | None] = (None, None),
        optimizer_cls_and_kwargs: tuple[type[Optimizer], dict[str, object]] | None = None,
        peft_config: PeftConfig | None = None,
        *,
        task: Task | str | None = None,
        plan: Plan | None = None,
    ) -> None:
        if (model is None) == (model_init is None):
            raise InputError("Give model, a backbone or a detector; or else model_init.")
        given = as_detector_arguments(args, fine_tunes=any([peft_config, *optimizers, optimizer_cls_and_kwargs]))
        check_is_folder(given.output_path)
        check_reporting(given)
        if model_init is not None:  # it may take a trial, of which there is none yet
            model = model_init(None) if signature(model_init).parameters else model_init()
        start = starting_point(model, processing_class)
        setup = set_up(task, start, given, plan, train_dataset, eval_dataset, peft_config is not None)
        if compute_metrics is None:
            evaluation.check_selection_metric(setup)
        self.args = setup.args
        self._setup = setup
        self._peft_config = peft_config

        self._checkpoints = FingerprintCallback()
        self._terminal = TerminalCallback()
        files = [data for data in (train_dataset, eval_dataset) if isinstance(data, str | PathLike)]
        self._saver = ModelSaver(setup, inputs=[start.name, *files])
        self._resumes_at_end = False
        self._run_metrics: dict[str, float] = {}
        self._while_training = ExitStack()

        self._preprocessor = Preprocessor(setup.config, start.tokenizer, self.args, setup.split)
        tokenizer = self._preprocessor.tokenizer
        train_set, self._rows_digest = self._preprocessor.for_training(setup.split) if setup.split else (None, "")
        self._unaugmented = train_set if self.args.augmentation_methods else None
        dev_set = self._preprocessor.for_evaluation(setup.dev) if setup.dev else None
        set_seed(self.args.seed)
        with explain_out_of_memory(LOADING_MEMORY_ADVICE):
            super().__init__(
                model=self._build_model(start),
                args=self.args,
                data_collator=Collator(data_collator or DataCollatorWithPadding(tokenizer)),
                train_dataset=train_set,
                eval_dataset=dev_set,
                processing_class=tokenizer,
                compute_metrics=compute_metrics,
                callbacks=self._all_callbacks(callbacks or []),
                optimizers=optimizers,
                optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
            )
        self.model_init: Callable[..., StartingModel] | None = model_init  # type: ignore[assignment]
        self.remove_callback(PrinterCallback if self.args.disable_tqdm else DEFAULT_PROGRESS_CALLBACK)
        self._is_sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        self.fast_path = FastPath(self.args, self.args.fast_path and not self._is_sharded and data_collator is None)
        self._fixed_settings = fixed_settings(self.args, rebuilds_model=False)
        prepare_sharding(self.accelerator, self.model)

    def _all_callbacks(self, user_callbacks: list[TrainerCallback]) -> list[TrainerCallback]:
        ours = [self._terminal, self._saver.card, self._checkpoints]
        if self._saver.hub is not None:
            ours.append(self._saver.hub)
        if self.args.load_best_model_at_end and self.args.early_stopping_patience > 0:
            ours.append(EarlyStoppingCallback(self.args.early_stopping_patience))
        return [*ours, *user_callbacks, WaitForMainCallback()]

    def _build_model(self, start: StartingPoint) -> DetectorModel | PeftModel:
        free_memory()  # of an earlier trainer or a teacher
        self._config = deepcopy(self._setup.config)
        self._config.head_dropout = self.args.head_dropout
        adapters = adapter_config(self.args, self._peft_config, self._config.text_config.model_type)
        self._saver.card.adapters = adapters
        model = start.model(self._config, **loading_options(self.args, start, adapters is not None))
        model.tokenizer = self._preprocessor.tokenizer
        self._weights_digest = weights_digest(model)
        self.detector_loss = self._preprocessor.loss(self._setup.split)
        if adapters is not None:
            return with_adapters(model, adapters)
        if self._setup.split is not None and not is_quantized(model):
            model.float()  # in 16 bits, most updates would be rounded away
        return model

    def call_model_init(self, trial: Any = None) -> DetectorModel | PeftModel:
        """Build a new detector on what `model_init` returns."""
        start = self._setup.start.anew(super().call_model_init(trial))
        self._saver.start = start
        model = self._build_model(start)
        self._while_training.enter_context(self.fast_path.applied(model, self.train_dataset))
        return model

    def train(self, resume_from_checkpoint: Resume = None, trial: Any = None, **options: Any) -> TrainOutput:  # type: ignore[override]
        """Train the model, and return Trainer's summary of the run. Call `save_model` to keep the result.

        Args:
            resume_from_checkpoint: A checkpoint's folder, or `True` or `"last"` for the latest in `args.output_dir`.
                The default is `args.resume_from_checkpoint`.
        """
        self._check_can_train()
        self._saver.create_repository(self._saver.hub)
        self._augment()
        self._resumes_at_end = False
        if trial is not None:
            if self.hp_search_backend is not None:
                apply_trial(self.args, trial if isinstance(trial, dict) else self.hp_space(trial))
            return self._run_training(None, trial, options)
        resume = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        fingerprint = self._fingerprint()
        self._checkpoints.fingerprint = fingerprint

        def open_output() -> tuple[Path | None, bool]:
            out = held.enter_context(self._saver.open(self.args.output_path))
            checkpoint = out.start_run(fingerprint, resume)
            is_named = not asks_for_last(resume) and checkpoint == Path(str(resume))
            held.enter_context(self._checkpoints.rotating(out, self.args, checkpoint if is_named else None))
            return checkpoint, checkpoint is not None and fingerprint.ends_at(checkpoint)

        with ExitStack() as held:
            checkpoint, self._resumes_at_end = on_main_process(self.args, open_output)
            return self._run_training(checkpoint, None, options)

    def _check_can_train(self) -> None:
        if self._setup.split is None:
            raise InputError("Give train_dataset, the labelled rows to learn from.")
        now = fixed_settings(self.args, rebuilds_model=self.model_init is not None)
        changed = [name for name, value in now.items() if value != self._fixed_settings[name]]
        if changed:
            raise InputError(f"{quoted_list(changed)} cannot change once the trainer is built. Make a new one.")
        is_tokenised = {"input_ids", "labels"} <= set(getattr(self.train_dataset, "column_names", ()))
        if not is_tokenised or (self._unaugmented is not None and self._unaugmented is not self.train_dataset):
            raise InputError("train_dataset cannot be replaced by these rows. Give them to a new trainer.")

    def _augment(self) -> None:
        if self._unaugmented is not None and self._setup.split is not None:
            with preserving_global_state():  # loading an augmenter draws random numbers that training must not miss
                self.train_dataset, _ = self._preprocessor.for_training(self._setup.split, augment=True)
            self._unaugmented = None
            free_memory()

    def _fingerprint(self) -> Fingerprint:
        return trainer_fingerprint(
            self._setup,
            self._config,
            training_rows=self._rows_digest,
            starting_weights=self._weights_digest,
            adapters=self._saver.card.adapters,
            fast_path=self.fast_path.enabled,
            subclasses=[cls for cls in type(self).__mro__ if cls not in DetectorTrainer.__mro__],
        )

    def _run_training(self, checkpoint: Path | None, trial: Any, options: dict[str, Any]) -> TrainOutput:
        args = self.args
        is_warm_start = self._setup.start.warm_start is not None
        self._saver.saved_in = None
        if self.model is not None:
            announce_run(args, self.get_num_trainable_parameters(), len(self.train_dataset))
        advice = evaluation.MEMORY_ADVICE if args.linear_probe else TRAINING_MEMORY_ADVICE
        # Some optimisers import bitsandbytes, which would fetch kernels.
        with (
            explain_out_of_memory(advice),
            without_hub_kernels(),
            without_progress_bars(),
            self._while_training as cleanup,
        ):
            cleanup.callback(self._terminal.close)
            if self.model_init is None:
                self.detector_loss = self._preprocessor.loss(self._setup.split)
                self._setup.start.link_loaded_model(self.model)
                has_optimizer = self._has_users_optimizer()
                cleanup.enter_context(self.fast_path.applied(self.model, self.train_dataset, has_optimizer))
            cleanup.enter_context(self._noting_our_optimizer())
            if args.linear_probe:
                output = fit_probe(self, trial, not is_warm_start, self._setup.fold_of_row)
            else:
                cleanup.callback(setattr, args, "eval_on_start", args.eval_on_start)
                if is_warm_start and checkpoint is None and trial is None and args.eval_strategy != "no":
                    args.eval_on_start = True  # shows whether the new rows do the detector harm
                output = super().train(str(checkpoint) if checkpoint else None, trial, **options)
        self.accelerator.wait_for_everyone()
        self._run_metrics = {**output.metrics, "world_size": args.world_size}
        return output

    def set_initial_training_values(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        """Plan no epochs when resuming a finished run, where Trainer would take a step or ignore an early stop."""
        epochs, *others = super().set_initial_training_values(*args, **options)
        return 0 if self._resumes_at_end else epochs, *others

    def hyperparameter_search(  # type: ignore[override]
        self,
        hp_space: Callable | None = None,
        compute_objective: Callable | None = None,
        n_trials: int = 20,
        direction: str | list[str] | None = None,
        **options: Any,
    ) -> BestRun | list[BestRun]:
        """Search hyperparameters as Trainer does, by default for the best `args.metric_for_best_model`.

        Each trial loads the model anew. None is kept: put the best values in `trainer.args`, and call `train`.
        """
        start = self._setup.start
        if self.model_init is None:
            if start.loaded is not None:
                raise InputError("Each trial needs fresh weights. Give the model by its name, or give model_init.")
            self.model_init = lambda: start.name
        if compute_objective is None:
            compute_objective, direction = default_objective(self.args, direction)
        direction = direction or "minimize"
        try:
            return super().hyperparameter_search(hp_space, compute_objective, n_trials, direction, **options)
        finally:
            self.hp_search_backend = None

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write a finished model, with its card, metrics and report. With `args.push_to_hub`, push it too.

        Every process must call this. The others return once the main one is done.
        """
        folder = Path(output_dir or self.args.output_path).expanduser()
        if _internal_call:  # a checkpoint
            on_main_process(self.args, lambda: self._checkpoints.before_save(folder))
            super().save_model(str(folder), _internal_call)
            # A pickle that can hold the Hub token, and that resuming never reads.
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            return
        self._saver.save(folder, self._trained_model(), self._saver.hub)

    def _trained_model(self) -> TrainedModel:
        self._check_has_model()
        if self._setup.split and not self._run_metrics and not self.state.global_step:
            logger.warning("train() has not run, so the model is saved untrained.")
        # Every process takes part in gathering sharded weights.
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self._is_sharded else self.model.state_dict()
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        fingerprint = self._checkpoints.fingerprint or self._fingerprint()
        return TrainedModel(model, weights, self._is_sharded, fingerprint, self._run_metrics, self.out_of_fold_logits)

    def create_model_card(self, *_args: object, **_options: object) -> None:
        """Save the model unless it is saved already, since `save_model` writes the card along with its metrics."""
        if self._saver.saved_in is None:
            self._saver.save(self.args.output_path, self._trained_model())

    def push_to_hub(  # type: ignore[override]
        self,
        commit_message: str = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> Commit | None:
        """Save the model, upload it to `args.hub_model_id` with its card, and return the commit. No text goes up."""
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        hub = HubCallback(self.args, token, revision, private)
        folder = self._saver.saved_in or self.args.output_path
        commit = self._saver.save(folder, self._trained_model(), hub, commit_message, blocking)
        self.hub_model_id = self._saver.card.model_id
        return commit
