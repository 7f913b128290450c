"""Train, save, load and predict on a GPU, check the results against the CPU's, and time the training.

The weights are random and the texts are generated, so it needs no network or data. Without a CUDA GPU the models are
tiny. docs/scale.md explains what it prints.
"""

import argparse
import gc
import io
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from transformers import TrainerCallback

from benchmarks import jobs
from benchmarks.gemma import save_random_gemma
from hf_detect import Detector, DetectorArguments, DetectorTrainer
from hf_detect.utils.devices import free_memory
from hf_detect.utils.out_of_memory import is_out_of_memory
from tests.support.backbones import POSITIONS, SIZE, save_backbone
from tests.support.commands import main_scores
from tests.support.rows import CORPUS, write_jsonl

ENCODER = {"max_position_embeddings": 514, "type_vocab_size": 1, "initializer_range": 0.02}
BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
# Gemma's config has the 2B model's sizes by default.
REAL_SIZES = {
    "roberta": ENCODER | BASE | {"vocab_size": 50_265},
    "xlm-roberta": ENCODER | LARGE | {"vocab_size": 250_002},
    "gemma2": {},
}
TINY_GEMMA = SIZE | {"hidden_size": 64, "num_key_value_heads": 1, "head_dim": 32, "vocab_size": 1024}
LORA = {"use_peft": True, "activation_checkpointing": True}
# Limits on an error: a relative one for gradients and embeddings, and an absolute one for scores.
FLOAT32_LIMIT = 1e-3
GRADIENT_LIMIT = 1e-2
HALF_PRECISION_LIMIT = 0.1
WORDS = sorted({word for text in CORPUS for word in text.split() if word.isalpha()})


@dataclass(frozen=True)
class Case:
    model_type: str
    batch_size: int
    timed_steps: int
    settings: dict


CASES = {
    "roberta-base": Case("roberta", 16, 16, {}),
    "xlm-roberta-large": Case("xlm-roberta", 8, 16, {}),
    "gemma-2-2b-lora": Case("gemma2", 4, 6, LORA),
    "gemma-2-2b-qlora": Case("gemma2", 4, 6, LORA | {"load_in_4bit": True}),
}


def random_rows(count, most_words, seed):
    """Texts of mixed lengths. One in three is of the second class, so that the classes' gradients do not cancel."""
    draw = random.Random(seed)
    lengths = (draw.randint(max(3, most_words // 8), most_words) for _ in range(count))
    texts = (" ".join(draw.choices(WORDS, k=length)) for length in lengths)
    return [{"text": text, "label": "no" if row % 3 else "yes"} for row, text in enumerate(texts)]


# All that the CPU has to compute.
SHORT_ROWS = random_rows(4, 12, seed=0)


def relative_error(values, reference):
    return float(torch.linalg.norm(values - reference) / torch.linalg.norm(reference))


def trainable_weights(model):
    return torch.cat([weight.detach().flatten().float().cpu() for weight in model.parameters() if weight.requires_grad])


class Gradients(TrainerCallback):
    """Keeps the last step's gradients, as one vector on the CPU."""

    def on_pre_optimizer_step(self, args, state, control, model, **_others):
        self.values = torch.cat(
            [weight.grad.flatten().cpu() for weight in model.parameters() if weight.grad is not None]
        )


class Checker:
    """Runs one case, and prints a line for each check and measurement."""

    def __init__(self, case, folder, is_real_size, steps):
        self.case = case
        self.is_real_size = is_real_size
        self.steps = steps
        self.backbone = folder / case.model_type
        self.work = folder / "work"
        self.max_length = jobs.MAX_LENGTH if is_real_size else POSITIONS
        self.settings = case.settings | {"max_length": self.max_length}
        self.terminal = sys.stdout
        self.has_failed = False

    def say(self, line):
        print(f"  {line}", file=self.terminal, flush=True)

    def expect(self, holds, line):
        self.has_failed |= not holds
        self.say(f"{'ok    ' if holds else 'FAILED'} {line}")

    def expect_below(self, what, error, limit):
        self.expect(error <= limit, f"{what}: {error:.1e} (limit {limit:.0e})")  # NaN fails too

    def run(self):
        """Run every stage, even after one has failed. What a stage prints is shown only if it raises."""
        for stage in (self.save_backbone, self.check_gradients, self.check_training, self.compare_speed):
            log = io.StringIO()
            try:
                with redirect_stdout(log), redirect_stderr(log):
                    free_memory()
                    stage()
            except Exception:
                self.expect(False, f"{stage.__name__}\n{log.getvalue()[-2000:]}\n{traceback.format_exc()}")

    def save_backbone(self):
        kind = self.case.model_type
        if self.backbone.exists():  # from the case before
            return
        torch.manual_seed(0)
        if kind == "gemma2":
            save_random_gemma(self.backbone, jobs.DEVICE, **REAL_SIZES[kind] if self.is_real_size else TINY_GEMMA)
        else:
            save_backbone(kind, self.backbone, **REAL_SIZES[kind] if self.is_real_size else {})

    def trainer(self, name, rows, **settings):
        args = DetectorArguments(self.work / name, **self.settings, **settings)
        return DetectorTrainer(self.backbone, args, train_dataset=rows, eval_dataset=SHORT_ROWS)

    def gradients(self, name, **settings):
        """One step's gradients, in float32 and without dropout."""
        one_step = {"max_steps": 1, "optim": "sgd", "max_grad_norm": 0, "eval_strategy": "no", "save_strategy": "no"}
        trainer = self.trainer(name, SHORT_ROWS, bf16=False, **one_step, **settings)
        for layer in trainer.model.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0.0
        gradients = Gradients()
        trainer.add_callback(gradients)
        trainer.train()
        return gradients.values

    def check_gradients(self):
        if self.settings.get("load_in_4bit"):
            self.say("-      gradients are not compared: quantising on the CPU would take too long")
            return
        on_device = self.gradients("device")
        on_cpu = self.gradients("cpu", use_cpu=True)
        self.expect_below("gradients, against the CPU's", relative_error(on_device, on_cpu), GRADIENT_LIMIT)

    def train_and_save(self):
        """Train with the default settings. Return the trained model's scores, and whether it ran in float32."""
        batch_size = self.case.batch_size
        rows = random_rows(3 * batch_size, self.max_length, seed=1)
        jobs.reset_peak_memory()
        trainer = self.trainer("model", rows, num_train_epochs=1, per_device_train_batch_size=batch_size)
        before = trainable_weights(trainer.model)
        loss = trainer.train().training_loss
        change = relative_error(trainable_weights(trainer.model), before)
        devices = {weight.device.type for weight in trainer.model.parameters()}
        precision = "fp32" if trainer.args.mixed_precision == "no" else trainer.args.mixed_precision
        self.expect(
            devices == {jobs.DEVICE.type} and np.isfinite(loss) and 0 < change < 1,
            f"trained {len(before):,} weights on {', '.join(devices)} in {precision}: "
            f"loss {loss:.3f}, relative change {change:.1e}",
        )
        scores = torch.from_numpy(trainer.predict(SHORT_ROWS).predictions).softmax(-1)
        trainer.save_model()
        self.say(f"       peak memory in training and saving: {jobs.peak_memory() / 2**30:.2f} GiB")
        return scores, precision == "fp32"

    def predictions(self, device, dtype):
        """The saved model's scores and embeddings."""
        free_memory()
        detector = Detector.from_pretrained(self.work / "model", device=device, dtype=dtype)
        return main_scores(detector.predict(SHORT_ROWS)), torch.from_numpy(detector.embed(SHORT_ROWS))

    def check_training(self):
        trained_scores, is_float32 = self.train_and_save()
        default_limit = FLOAT32_LIMIT if is_float32 else HALF_PRECISION_LIMIT
        cpu_scores, cpu_embeddings = self.predictions("cpu", "float32")
        if not self.settings.get("load_in_4bit"):  # the saved weights are not the quantised ones
            error = (trained_scores - cpu_scores).abs().max()
            self.expect_below("the trainer's scores, against the saved model's on the CPU", error, default_limit)
        for dtype, limit in (("float32", FLOAT32_LIMIT), ("auto", default_limit)):
            free_memory()
            jobs.reset_peak_memory()
            scores, embeddings = self.predictions(jobs.DEVICE, dtype)
            error = np.max([(scores - cpu_scores).abs().max(), relative_error(embeddings, cpu_embeddings)])
            self.expect_below(f"scores and embeddings with dtype {dtype}, against the CPU's", error, limit)
        self.say(f"       peak memory in predicting: {jobs.peak_memory() / 2**30:.2f} GiB")

    def compare_speed(self):
        batch_size = self.case.batch_size
        rates = {}
        steps = self.steps or (self.case.timed_steps if self.is_real_size else 2)
        rows = random_rows(4 * (steps + jobs.WARM_UP_STEPS) * batch_size, self.max_length // 2, seed=2)
        data = write_jsonl(self.work / "texts.jsonl", rows)
        for contender in ("stock", "tuned stock", "ours"):
            free_memory()
            jobs.reset_peak_memory()
            try:
                result = jobs.train(contender, data, str(self.backbone), steps, batch_size, settings=self.settings)
            except Exception as error:
                if contender == "ours" or not is_out_of_memory(error):
                    raise
                self.say(f"       {contender:<11} ran out of memory")
                continue
            ratios = "".join(f", {result['rate'] / rate:.2f} times {other}" for other, rate in rates.items())
            rates[contender] = result["rate"]
            self.say(
                f"       {contender:<11} {result['rate']:>9,.0f} tokens/s, "
                f"peak {jobs.peak_memory() / 2**30:.2f} GiB{ratios}"
            )


def run_case(case, folder, is_real_size, steps):
    checker = Checker(case, folder, is_real_size, steps)
    checker.work.mkdir()
    tempfile.tempdir = str(checker.work)  # which is removed even if this process crashes
    gc.freeze()  # so that freeing a model does not go through all the libraries' objects
    if not is_real_size:
        torch.set_num_threads(1)
    checker.run()
    sys.exit(int(checker.has_failed))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="The cases to run.")
    parser.add_argument("--real_size", action="store_true", help="Use the real sizes even without a CUDA GPU.")
    parser.add_argument("--steps", type=int, help="Training steps to time for each contender.")
    options = parser.parse_args(arguments)
    is_real_size = options.real_size or jobs.DEVICE.type == "cuda"
    if jobs.DEVICE.type == "cuda":
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}. Random weights at real size.")
    else:
        size = "at real size" if is_real_size else "at tiny size, which tests only this script; its speeds mean nothing"
        print(f"No CUDA GPU was found. Running on {jobs.DEVICE.type} {size}.")

    # Each case has a separate process, since a CUDA error breaks all later work in one. Forking saves the imports.
    context = multiprocessing.get_context("fork" if jobs.DEVICE.type == "cpu" and sys.platform == "linux" else "spawn")
    failed = []
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            print(f"\n{name}", flush=True)
            process = context.Process(target=run_case, args=(CASES[name], Path(scratch), is_real_size, options.steps))
            process.start()
            process.join()
            if process.exitcode < 0:
                print(f"  FAILED by signal {-process.exitcode}. If that is 9, the machine may be out of memory.")
            if process.exitcode:
                failed.append(name)
            shutil.rmtree(Path(scratch, "work"), ignore_errors=True)
    outcome = f"FAILED: {', '.join(failed)}." if failed else "All checks passed."
    print(f"\n{outcome} It took {time.monotonic() - start:.0f} s.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
