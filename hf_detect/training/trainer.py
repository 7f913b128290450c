"""`DetectorTrainer`: from a model's name and rows of text to a finished detector."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from peft import PeftModel
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding, EarlyStoppingCallback, PrinterCallback, set_seed
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK, TRAINING_ARGS_NAME
from transformers.trainer_utils import TrainOutput, denumpify_detensorize

from ..data.io.contexts import with_contexts
from ..data.io.reader import Data, read_texts
from ..data.labels.gold import Labelled, known
from ..devices import free_memory
from ..errors import InputError, listed
from ..evaluation.metrics import fit_on_dev, has_dev_fit
from ..ledger import Ledger, owning
from ..model.backbones import BERT_FAMILY
from ..model.losses import DetectorLoss
from ..model_folder import RESULT_FILES
from ..out_of_memory import naming_lack_of_memory
from ..pretrained import without_bars
from ..progress import tell
from ..unasked_requests import without_hub_kernels
from .adapters import adapter_config, is_quantized, loading_options, with_adapters
from .arguments import DetectorArguments, check_reporting, own_copy, settle_precision
from .batches import Collator
from .callbacks.card import CardCallback
from .callbacks.checkpoints import RecordCallback
from .callbacks.hub import HubCallback
from .callbacks.terminal import TerminalCallback
from .examples import Encoder
from .fast.path import FastPath
from .finishing import Finisher
from .identity import Job, check_same_job, code_digest, has_ended, job_of, run_identity, weights_digest
from .judging import HeadsOutput, by_head, check_selection_metric, joined_logits, measure
from .loop import StepTrainer
from .main_process import WaitForMainCallback, on_main_process
from .output_dir import (
    check_checkpoints_may_go,
    check_is_folder,
    check_replaceable,
    remove_checkpoints,
    starting_point,
    wants_last,
)
from .plan import Plan
from .probe import fit_probe
from .reading import check_judgeable, usable_rows
from .run_setup import set_up, settle_reading
from .search import apply_trial, default_objective, spent_settings
from .sharding import prepare_sharding
from .start import Start, start_from
from .task import Task, task_named

logger = logging.getLogger(__name__)

LOADING_MEMORY_ADVICE = "Close other programs, use a smaller backbone, or add --use_peft (and --load_in_4bit)."
TRAINING_MEMORY_ADVICE = (
    "Lower --per_device_train_batch_size and raise --gradient_accumulation_steps to match, add "
    "--activation_checkpointing, lower --max_length, or train adapters with --use_peft (and --load_in_4bit)."
)
EVALUATION_MEMORY_ADVICE = "Lower --per_device_eval_batch_size or --max_length."


class DetectorTrainer(StepTrainer):
    """A `Trainer` for text detectors. It finds the heads in the label columns, and tokenises for itself.

    Args:
        model: A backbone, or a finished detector to go on from: its name, its folder, or the loaded model.
        args: A `DetectorArguments`. The trainer works on a copy, `trainer.args`.
        train_dataset, eval_dataset: Rows with a text and labels: a Dataset, a DataFrame, a list of dicts or a file.
            Without `eval_dataset`, `args.dev_fraction` of the training rows are split off.
        data_collator: Pads `input_ids` and stacks `labels`. Giving one switches the fast path off.
        processing_class: The tokenizer, if it cannot be found by the model's name.
        model_init: Returns what `model` takes, anew for each call of `train`.
        compute_metrics: Adds to the built-in metrics. It gets the main head's logits and labels on the rows that
            have a clear label, and every head's under `.heads`.
        peft_config: Adapters to train along with the heads. `save_model` merges them.
        task, plan: A task's name or a recipe's `run.task`, and the heads from its `run.build_heads`.
    """

    args: DetectorArguments
    control: Any
    optimizer: Any

    def __init__(
        self,
        model: Any = None,
        args: DetectorArguments | None = None,
        data_collator: Callable | None = None,
        train_dataset: Data = None,
        eval_dataset: Data = None,
        processing_class: Any = None,
        model_init: Callable | None = None,
        compute_metrics: Callable | None = None,
        callbacks: list[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        optimizer_cls_and_kwargs: tuple[Any, dict[str, Any]] | None = None,
        peft_config: Any = None,
        *,
        task: Task | str | None = None,
        plan: Plan | None = None,
    ) -> None:
        if (model is None) == (model_init is None):
            raise InputError("Give model, a backbone or a detector; or else model_init.")
        self.args = args = own_copy(args)
        check_is_folder(Path(args.output_dir))
        check_reporting(args)
        if model_init is not None:
            model = model_init(*[None] * len(signature(model_init).parameters))
        start = start_from(model, processing_class)
        task = task_named(task)() if isinstance(task, str) else task or start.task
        settle_reading(task, start, args)
        if problems := args.conflicts(adapters=args.use_peft or peft_config is not None):
            raise InputError(" ".join(problems))
        self._setup = setup = set_up(task, start, args, plan, train_dataset, eval_dataset)
        config, self._peft_config = setup.config, peft_config
        config.update(start.describe(args))
        self._settle_args()
        if setup.train and setup.dev and compute_metrics is None:
            check_selection_metric(args.selection_metric, task, config.heads, setup.dev)

        # Trainer's own push would upload the whole output folder, with its report and the texts in that.
        self._hub = HubCallback(args) if args.push_to_hub and args.process_index == 0 else None
        args.push_to_hub = False
        self._card = CardCallback(setup, args, self._hub.repo_id if self._hub else None)
        self._record, self._terminal = RecordCallback(), TerminalCallback()
        self._inputs = [start.name, *(own for own in (train_dataset, eval_dataset) if isinstance(own, str | PathLike))]
        # What this trainer left in each folder. It may replace that, unless another run has been there since.
        self._left: dict[Path, dict[str, str]] = {}
        self._has_ended = False
        self._saved_in: Path | None = None
        self._run_figures: dict[str, float] = {}
        self._while_training = ExitStack()

        self._encoder = encoder = Encoder(config, start.tokenizer, args)
        train_set, self._rows_digest = None, ""
        if setup.train:
            train_set, self._rows_digest = encoder.for_training(setup.train, setup.teaching, setup.unlabelled)
        dev_set = setup.dev and encoder.for_scoring(setup.dev.texts, encoder.targets(setup.dev), "dev")
        patience = args.early_stopping_patience if args.load_best_model_at_end else 0
        ours = [self._terminal, self._card, self._record, self._hub, patience > 0 and EarlyStoppingCallback(patience)]
        waiting = [WaitForMainCallback()] if args.world_size > 1 else []
        set_seed(args.seed)
        with naming_lack_of_memory(LOADING_MEMORY_ADVICE):
            super().__init__(
                model=self._build_model(start),
                args=args,
                data_collator=Collator(data_collator or DataCollatorWithPadding(encoder.tokenizer)),
                train_dataset=train_set,
                eval_dataset=dev_set,
                processing_class=encoder.tokenizer,
                compute_metrics=compute_metrics,
                callbacks=[*filter(None, ours), *(callbacks or []), *waiting],
                optimizers=optimizers,
                optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
            )
        self.model_init = model_init
        self.remove_callback(PrinterCallback if args.disable_tqdm else DEFAULT_PROGRESS_CALLBACK)
        self._is_sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        is_plain = self._is_sharded or data_collator is not None
        self.fast_path = FastPath(args, enabled=args.fast_path and not is_plain)
        self._spent, self._our_optimizer = spent_settings(args, builds_anew=False), None
        prepare_sharding(self.accelerator, self.model)

    def _settle_args(self) -> None:
        args, backbone = self.args, self._setup.config.text_config
        settle_precision(args, backbone.hidden_size)
        args.remove_unused_columns = False
        if args.ddp_find_unused_parameters is None:
            # Looking costs time, but some backbones have weights that a classifier never uses.
            args.ddp_find_unused_parameters = backbone.model_type not in BERT_FAMILY
        if self._setup.dev is None:
            args.eval_strategy, args.load_best_model_at_end = "no", False

    def _build_model(self, start: Start) -> Any:
        args, setup = self.args, self._setup
        free_memory()  # of an earlier trainer, a teacher or an augmenter
        self._config = config = deepcopy(setup.config)
        config.head_dropout = args.head_dropout
        adapters = adapter_config(args, self._peft_config, config.text_config.model_type)
        model = start.model(config, **loading_options(args, start, adapters is not None))
        model.tokenizer, self._card.adapters = self._encoder.tokenizer, adapters
        self._first_weights = weights_digest(model)
        if adapters is not None:
            model = with_adapters(model, adapters)
        elif setup.train is not None and not is_quantized(model):
            model.float()  # in 16 bits, most updates would be rounded away
        self._build_loss()
        return model

    def _build_loss(self) -> None:
        args, config, setup = self.args, self._config, self._setup
        smoothing = {"smoothing": args.label_smoothing_factor} if args.label_smoothing_factor else {}
        options = {name: replace(own, **smoothing) for name, own in config.losses.items()}
        # A teacher's scores are balanced already, and doing it twice would make rare classes common.
        targets = torch.from_numpy(self._encoder.targets(setup.train)) if setup.train and not setup.teaching else None
        self.detector_loss = DetectorLoss(config.heads, options, targets)

    def call_model_init(self, trial: Any = None) -> Any:
        first = self._setup.start
        start = start_from(super().call_model_init(trial), first.tokenizer)
        if (start.name, type(start)) != (first.name, type(first)):
            raise InputError(f"model_init must always give {first.name}, for which the rows were tokenised.")
        self._setup = replace(self._setup, start=start)
        model = self._build_model(start)
        self._while_training.enter_context(self.fast_path.applied(model, self.train_dataset))
        return model

    # Training

    def train(self, resume_from_checkpoint: Any = None, trial: Any = None, **options: Any) -> TrainOutput:
        """`resume_from_checkpoint` is a checkpoint, or `True` or `"last"`. By default it is that of `args`."""
        args = self.args
        if self._setup.train is None:
            raise InputError("Give train_dataset, the labelled rows to learn from.")
        self._check_nothing_was_replaced()
        if trial is not None:
            if self.hp_search_backend is not None:
                apply_trial(args, trial if isinstance(trial, dict) else self.hp_space(trial))
            self._has_ended = False
            return self._run_training(None, trial, options)
        asked = args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        self._record.job = self._job()
        with ExitStack() as held:
            resume, self._has_ended = on_main_process(args, lambda: self._claim_output(held, asked))
            return self._run_training(resume, None, options)

    def _check_nothing_was_replaced(self) -> None:
        now = spent_settings(self.args, builds_anew=self.model_init is not None)
        if changed := [name for name, value in now.items() if value != self._spent[name]]:
            raise InputError(f"{listed(changed)} cannot change once the trainer is built. Make a new one.")
        if not {"input_ids", "labels"} <= set(getattr(self.train_dataset, "column_names", ())):
            raise InputError("train_dataset cannot be replaced by rows of text. Give them to a new trainer.")

    def _has_own_optimizer(self) -> bool:
        """Whether the caller brought one. That of an earlier `train` has parameters that are gone."""
        if self.optimizer is None or self.optimizer is self._our_optimizer:
            self.optimizer = None
            return False
        held = {id(own) for group in self.optimizer.param_groups for own in group["params"]}
        if not any(id(own) in held for own in self.model.classifier.parameters()):
            raise InputError(
                "This optimizer lacks the heads, which the trainer builds. Give optimizer_cls_and_kwargs, "
                "or set trainer.optimizer to one over trainer.model.parameters()."
            )
        return True

    def _check_has_model(self) -> None:
        if self.model is None:
            raise InputError("A search keeps no model. Put its best values in trainer.args, and call train().")

    def _run_training(self, resume: Path | None, trial: Any, options: dict[str, Any]) -> TrainOutput:
        args = self.args
        self._saved_in, goes_on = None, self._setup.start.earlier is not None
        self._announce()
        advice = EVALUATION_MEMORY_ADVICE if args.linear_probe else TRAINING_MEMORY_ADVICE
        # Some optimisers import bitsandbytes.
        with naming_lack_of_memory(advice), without_hub_kernels(), without_bars(), self._while_training as cleanup:
            cleanup.callback(self._terminal.close)
            if self.model_init is None:
                self._build_loss()
                self._setup.start.share(
                    self.model.get_base_model() if isinstance(self.model, PeftModel) else self.model
                )
                cleanup.enter_context(self.fast_path.applied(self.model, self.train_dataset, self._has_own_optimizer()))
            if self.optimizer is None:
                cleanup.callback(lambda: setattr(self, "_our_optimizer", self.optimizer))
            if args.linear_probe:
                output = self._fit_probe(trial, is_new=not goes_on)
            else:
                # The figure that a finished detector starts with shows whether the new rows did it harm.
                cleanup.callback(setattr, args, "eval_on_start", args.eval_on_start)
                args.eval_on_start |= goes_on and resume is None and trial is None and args.eval_strategy != "no"
                output = super().train(resume and str(resume), trial, **options)
        self.accelerator.wait_for_everyone()
        self._run_figures = {**output.metrics, "world_size": args.world_size}
        return output

    def _job(self) -> Job:
        args, config = self.args, self._config
        run = run_identity(args, config, self._rows_digest, self._card.adapters, self.fast_path.enabled)
        subclasses = (kind for kind in type(self).__mro__ if kind not in DetectorTrainer.__mro__)
        more = {"starting weights": self._first_weights, "trainer code": code_digest(subclasses)}
        return job_of(args, run, self._setup.dev, config.losses, **more)

    @contextmanager
    def _owning(self, folder: Path) -> Iterator[tuple[Ledger, bool]]:
        """Also yields whether the folder is as this trainer left it."""

        def content(ledger: Ledger) -> dict[str, str]:
            return {name: digest for name, digest in ledger.files.items() if not name.startswith("results/")}

        with owning(folder, self._inputs) as ledger:
            before = content(ledger)
            is_own = self._left.get(folder.resolve()) == before
            try:
                yield ledger, is_own
                is_own = True
            finally:
                if is_own or content(ledger) != before:
                    self._left[folder.resolve()] = content(ledger)

    def _claim_output(self, held: ExitStack, resume: Any) -> tuple[Path | None, bool]:
        """The checkpoint to go on from, and whether it is the run's last."""
        args, job = self.args, self._record.job
        ledger, is_own = held.enter_context(self._owning(Path(args.output_dir)))
        checkpoint = starting_point(ledger, job, resume, is_own or args.overwrite_output_dir)
        is_named = checkpoint is not None and not wants_last(resume) and checkpoint == Path(str(resume))
        held.enter_context(self._record.keeping(ledger, args, checkpoint if is_named else None))
        return checkpoint, checkpoint is not None and has_ended(checkpoint, job)

    def set_initial_training_values(self, *args: Any, **options: Any) -> tuple[Any, ...]:
        """After a run's last checkpoint, Trainer would take one more step, or train on past an early stop."""
        epochs, *others = super().set_initial_training_values(*args, **options)
        return 0 if self._has_ended else epochs, *others

    def _announce(self) -> None:
        args, rows = self.args, len(self.train_dataset)
        if args.process_index == 0 and self.model is not None:
            what = "a linear probe" if args.linear_probe else f"{self.get_num_trainable_parameters():,} parameters"
            where = f"{args.world_size} process(es) on {args.device.type}, {torch.get_num_threads()} thread(s) each"
            precision = "fp32" if args.mixed_precision == "no" else args.mixed_precision
            ignored = " Epochs, steps and the learning rate do not apply." * args.linear_probe
            tell(f"Training {what} on {rows:,} rows: {where}, in {precision}.{ignored}")
            if args.idle_gpus:
                count = args.idle_gpus + 1
                tell(
                    f"One of {count} GPUs is used. To use all, start the same command with `accelerate launch "
                    f"--multi_gpu --num_processes {count}`, followed by your script or by `-m hf_detect train ...`."
                )

    def _fit_probe(self, trial: Any, is_new: bool) -> TrainOutput:
        if self.model_init is not None:
            self.model = self.model_wrapped = self.callback_handler.model = self.call_model_init(trial)
        self.control = self.callback_handler.on_train_begin(self.args, self.state, self.control)
        output = fit_probe(self, is_new)
        self.log(output.metrics)
        self.control = self.callback_handler.on_train_end(self.args, self.state, self.control)
        return output

    def hyperparameter_search(
        self,
        hp_space: Callable | None = None,
        compute_objective: Callable | None = None,
        n_trials: int = 20,
        direction: Any = None,
        **options: Any,
    ) -> Any:
        """By default, optimises `metric_for_best_model`. Each trial, and any later `train`, starts anew."""
        if self.model_init is None:
            if (start := self._setup.start).loaded is not None:
                raise InputError("Each trial needs fresh weights. Give the model by its name, or give model_init.")
            self.model_init = lambda: start.name
        if compute_objective is None:
            compute_objective, direction = default_objective(self.args, direction)
        try:
            return super().hyperparameter_search(
                hp_space, compute_objective, n_trials, direction or "minimize", **options
            )
        finally:
            self.hp_search_backend = None

    # Evaluating

    def batches_in_order(self, dataset: Dataset, rows: Labelled | None = None) -> DataLoader:
        """Logits are matched to `rows` by position, so no setting may drop or reorder a batch here."""
        args = self.args
        options = {"num_workers": args.dataloader_num_workers, "pin_memory": args.dataloader_pin_memory}
        loader = self.accelerator.prepare(
            DataLoader(dataset, args.eval_batch_size, collate_fn=self.data_collator, **options)
        )
        loader.rows = rows
        return loader

    def get_eval_dataloader(self, eval_dataset: Data = None) -> DataLoader:
        setup = self._setup
        if eval_dataset is None and setup.dev is None:
            raise InputError("Give eval_dataset, the labelled rows to evaluate on.")
        if eval_dataset is None or eval_dataset is self.eval_dataset:
            if setup.dev and len(self.eval_dataset) != len(setup.dev):
                raise InputError("eval_dataset cannot be replaced. Give other rows to evaluate(), or to a new trainer.")
            return self.batches_in_order(self.eval_dataset, setup.dev)
        rows = usable_rows(setup.task, self._config, read_texts(eval_dataset, setup.text_columns))
        check_judgeable(self._config.heads, rows, "Label some.")
        return self.batches_in_order(self._encoder.for_scoring(rows.texts, self._encoder.targets(rows), "dev"), rows)

    def get_test_dataloader(self, test_dataset: Data) -> DataLoader:
        """Every row stays, whether it has a label or not."""
        task, heads, layout = self._setup.task, self._config.heads, self._config.label_layout or {}
        texts = list(with_contexts(read_texts(test_dataset, self._setup.text_columns), self._config.context_columns))
        rows, targets = None, None
        if any(item.row.column(*task.label_columns(heads, layout)) for item in texts):
            rows = Labelled(texts, task.gold(heads, layout, texts))
            if np.any([known(gold.soft) for gold in rows.gold.values()], axis=0).all():
                targets = self._encoder.targets(rows)
        return self.batches_in_order(self._encoder.for_scoring(texts, targets, "test"), rows)

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **options: Any) -> Any:
        """Thresholds are fitted on the trainer's own dev rows, and never on any others."""
        self._check_has_model()
        setup, rows = self._setup, dataloader.rows
        fits = setup.train is not None and has_dev_fit(self._config.heads)
        if fits and rows is not setup.dev:
            self.evaluation_loop(self.get_eval_dataloader(), "Fitting thresholds")
        with naming_lack_of_memory(EVALUATION_MEMORY_ADVICE):
            output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **options)
        self.check_finite(logits := joined_logits(output.predictions))
        if fits and setup.dev and rows is setup.dev:
            self._config.set_heads(fit_on_dev(self._config.heads, setup.dev.gold, logits))
        heads = self._config.heads
        if rows is not None and known(rows.gold[heads[0].name].hard).any() and not self.args.prediction_loss_only:
            found = denumpify_detensorize(measure(setup.task, heads, logits, rows, self.compute_metrics))
            prefix = f"{metric_key_prefix}_"
            output.metrics.update({prefix + name.removeprefix(prefix): value for name, value in found.items()})
        return output._replace(predictions=by_head(heads, logits, rows, clear_only=False))

    def predict(self, test_dataset: Data, *args: Any, **options: Any) -> HeadsOutput:
        """For each row, the main head's logits and label, in the order of `config.id2label`; -100 is no label."""
        every, _, metrics = super().predict(test_dataset, *args, **options)
        output = HeadsOutput(*next(iter(every.values())), metrics)
        output.heads = every
        return output

    # Saving

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write a finished model, with its card, metrics and report. With `args.push_to_hub`, push it too.

        Every process must call this. The others return once the main one is done.
        """
        folder = Path(output_dir or self.args.output_dir).expanduser()
        if _internal_call:  # a checkpoint
            on_main_process(self.args, lambda: self._record.before_save(folder))
            super().save_model(str(folder), _internal_call)
            # A pickle that can hold the Hub token, and that resuming never reads.
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            return
        self._finish(folder, lambda: self._hub and self._hub.push_model(folder))

    def _finish(self, folder: Path, push: Callable[[], Any] = lambda: None) -> Any:
        """Write the model, and call `push`, whose result the main process returns. The run is finished after both."""
        self._check_has_model()
        if self._setup.train and not self._run_figures and not self.state.global_step:
            logger.warning("train() has not run, so the model is saved untrained.")
        # Every process takes part in gathering sharded weights.
        weights = self.accelerator.get_state_dict(self.model_wrapped) if self._is_sharded else self.model.state_dict()
        commit = None

        def write_and_push() -> None:
            nonlocal commit  # it may be a future, which cannot be sent to the other processes
            with self._owning(folder) as (ledger, is_own):
                self._write_model(ledger, is_own, weights)
                self._saved_in = folder  # even if the push fails
                commit = push()

        on_main_process(self.args, write_and_push)
        self._saved_in = folder
        return commit

    def _write_model(self, ledger: Ledger, is_own: bool, weights: dict[str, torch.Tensor]) -> None:
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        finisher = Finisher(self._setup, self.args, model, self._is_sharded, self._card.write)
        job, overwrite = self._record.job or self._job(), self.args.overwrite_output_dir
        if not is_own:
            check_replaceable(ledger, overwrite)
            if overwrite:
                check_checkpoints_may_go(ledger, goes_on=False)
            elif ledger.unfinished is not None:
                check_same_job(ledger.folder, ledger.unfinished, job)
        # Saving the same weights again leaves their answers to the test file true.
        is_again = is_own and self._saved_in is not None and self._saved_in.resolve() == ledger.folder.resolve()
        answers = set(ledger.under("results")) - set(RESULT_FILES) if is_again else set()
        self._card.output = ledger.folder
        finisher.finish(ledger, job, weights, self._run_figures, keep=answers)
        if overwrite and ledger.folder.resolve() not in self._left:
            remove_checkpoints(ledger)

    def create_model_card(self, *_args: Any, **_options: Any) -> None:
        """`save_model` writes the card, along with the figures that are in it."""
        if self._saved_in is None:
            self._finish(Path(self.args.output_dir))

    def push_to_hub(
        self,
        commit_message: str = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> Any:
        """Save the model, and upload its weights, config, tokenizer, code and card. No text goes up."""
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        hub = HubCallback(self.args, token, revision, private) if self.args.process_index == 0 else None
        if hub is not None:
            self.hub_model_id = self._card.model_id = hub.repo_id
        folder = self._saved_in or Path(self.args.output_dir)
        return self._finish(folder, lambda: hub and hub.push_model(folder, commit_message, blocking))
