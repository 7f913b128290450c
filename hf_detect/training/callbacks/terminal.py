"""Training as a person reads it: one bar, and one line for each evaluation."""

import logging
from typing import Any

import torch
from transformers import TrainerCallback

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
    """Takes the place of Trainer's own, which prints every entry of the log as a dict."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._scores: dict[int, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        self._scores = {}
        if state.is_world_process_zero and state.max_steps:
            options = {"initial": state.global_step, "disable": args.disable_tqdm, "delay": 0}
            self._bar = progress_bar("Training", state.max_steps, "step", **options)

    def on_step_end(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        if self._bar is not None:
            self._bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_others: Any) -> None:
        if self._bar is not None and "loss" in logs:
            self._bar.set_postfix_str(f"loss {logs['loss']:.3f}", refresh=False)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_others: Any) -> None:
        if self._bar is None or "eval_loss" not in metrics:
            return
        when = f"Epoch {state.epoch:5.2f}, step {state.global_step:{len(str(state.max_steps))}}"
        parts = [
            when if state.global_step else "Before training".ljust(len(when)),
            f"dev loss {metrics['eval_loss']:.4f}",
        ]
        if (score := metrics.get(f"eval_{args.selection_metric}")) is not None:
            self._scores[state.global_step] = score
            if args.selection_metric != "loss":
                parts.append(f"{args.selection_metric} {score:.4f}")
            is_best = state.best_metric is None or _is_better(args, score, state.best_metric)
            parts += ["best so far"] * bool(is_best and state.global_step and args.load_best_model_at_end)
        log("  ".join(parts))

    def on_train_end(self, args: Any, state: Any, control: Any, **_others: Any) -> None:
        self.close()
        if 0 in self._scores:
            step = state.best_global_step if args.load_best_model_at_end else state.global_step
            if _is_better(args, self._scores[0], after := self._scores.get(step, self._scores[0])):
                message = (
                    "Dev %s was %.4f before training, and is now %.4f. Add earlier rows, or lower --learning_rate."
                )
                logger.warning(message, args.selection_metric, self._scores[0], after)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def _is_better(args: Any, score: float, other: float) -> bool:
    return score > other if args.greater_is_better else score < other
