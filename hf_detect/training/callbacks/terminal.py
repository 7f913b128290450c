"""What training prints: one progress bar, and one line for each evaluation."""

import logging

import torch
from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState

from ...utils.progress import log, progress_bar
from ..arguments import DetectorArguments

logger = logging.getLogger(__name__)


def announce_run(args: DetectorArguments, parameters: int, rows: int) -> None:
    """Print what is about to be trained, where, and in which precision."""
    if args.process_index != 0:
        return
    what = "a linear probe" if args.linear_probe else f"{parameters:,} parameters"
    where = f"{args.world_size} process(es) on {args.device.type}, {torch.get_num_threads()} thread(s) each"
    precision = "fp32" if args.mixed_precision == "no" else args.mixed_precision
    note = " Epochs, steps and the learning rate do not apply." if args.linear_probe else ""
    log(f"Training {what} on {rows:,} rows: {where}, in {precision}.{note}")
    if args.idle_gpus:
        count = args.idle_gpus + 1
        log(
            f"One of {count} GPUs is used. To use all, start the same command with `accelerate launch "
            f"--multi_gpu --num_processes {count}`, followed by your script or by `-m hf_detect train ...`."
        )


class TerminalCallback(TrainerCallback):
    """Shows the progress of training. It replaces Trainer's callback, which prints every log entry as a dict."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        # The dev value of `metric_for_best_model`, by step.
        self._scores: dict[int, float] = {}

    def on_train_begin(
        self, args: DetectorArguments, state: TrainerState, control: TrainerControl, **_others: object
    ) -> None:
        self._scores = {}
        if state.is_world_process_zero and state.max_steps:
            self._bar = progress_bar(
                "Training", state.max_steps, "step", initial=state.global_step, disable=args.disable_tqdm, delay=0
            )

    def on_step_end(
        self, args: DetectorArguments, state: TrainerState, control: TrainerControl, **_others: object
    ) -> None:
        if self._bar is not None:
            self._bar.update()

    def on_log(
        self,
        args: DetectorArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, float],
        **_others: object,
    ) -> None:
        if self._bar is not None and "loss" in logs:
            self._bar.set_postfix_str(f"loss {logs['loss']:.3f}", refresh=False)

    def on_evaluate(
        self,
        args: DetectorArguments,
        state: TrainerState,
        control: TrainerControl,
        metrics: dict[str, float],
        **_others: object,
    ) -> None:
        """Print one line with the dev loss and the metric that selects the checkpoint."""
        if self._bar is None or "eval_loss" not in metrics:
            return
        when = f"Epoch {state.epoch:5.2f}, step {state.global_step:{len(str(state.max_steps))}}"
        if not state.global_step:
            when = "Before training".ljust(len(when))
        parts = [when, f"dev loss {metrics['eval_loss']:.4f}"]
        score = metrics.get(f"eval_{args.selection_metric}")
        if score is not None:
            self._scores[state.global_step] = score
            if args.selection_metric != "loss":
                parts.append(f"{args.selection_metric} {score:.4f}")
            is_best = state.best_metric is None or _is_better(args, score, state.best_metric)
            if is_best and state.global_step and args.load_best_model_at_end:
                parts.append("best so far")
        log("  ".join(parts))

    def on_train_end(
        self, args: DetectorArguments, state: TrainerState, control: TrainerControl, **_others: object
    ) -> None:
        """Warn if the model is worse on the dev rows than it was before training, as a warm start can be."""
        self.close()
        if 0 not in self._scores:
            return
        before = self._scores[0]
        final_step = state.best_global_step if args.load_best_model_at_end else state.global_step
        after = self._scores.get(final_step, before)
        if _is_better(args, before, after):
            message = "Dev %s was %.4f before training, and is now %.4f. Add earlier rows, or lower --learning_rate."
            logger.warning(message, args.selection_metric, before, after)

    def close(self) -> None:
        """Remove the progress bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def _is_better(args: DetectorArguments, score: float, other: float) -> bool:
    return score > other if args.greater_is_better else score < other
