"""One measurement, printed as JSON. Loading and warming up are never timed."""

import json
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from datasets import Dataset
from peft import LoraConfig, get_peft_model

import hf_detect
from benchmarks.profiling import seconds_by_kind
from hf_detect.data.io.reader import read_examples
from hf_detect.generation.augmentation.masked_lm import MaskedLm
from hf_detect.generation.augmentation.words import pick_words, replace_spans
from hf_detect.inference.runtimes.packing import can_pack
from hf_detect.training.adapters import LORA_DROPOUT, four_bit_options
from hf_detect.training.trainer import DetectorTrainer
from hf_detect.utils.devices import best_device, prefers_bf16
from hf_detect.utils.pretrained import loading
from tests.support.commands import words
from tests.support.rows import write_jsonl

DEVICE = best_device()
HAS_BF16 = prefers_bf16(DEVICE.type, hidden_size=768)
MAX_LENGTH = 512
WARM_UP_STEPS = 1
# The stock Trainer reads the first token of the first window, and a comparison must give both the same work.
LIKE_STOCK = {"linear_probe": False, "mean_pooling": False, "all_windows": False}


def now():
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_memory():
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def reset_peak_memory():
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    else:
        with suppress(OSError):  # only Linux can
            Path("/proc/self/clear_refs").write_text("5")


def sample(data, rows):
    return random.Random(0).sample(
        [example.text for example in read_examples(data, ["text"]) if example.text.strip()], rows
    )


def labelled_file(folder, texts):
    return write_jsonl(Path(folder, f"{len(texts)}.jsonl"), [{"text": t, "label": n % 2} for n, t in enumerate(texts)])


def device():
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    result = {"name": f"{name}, {torch.get_num_threads()} threads, {'with' if HAS_BF16 else 'without'} bf16"}
    dtypes = {"fp32": torch.float32}
    if HAS_BF16:
        dtypes["bf16"] = torch.bfloat16
    for precision, dtype in dtypes.items():
        size = 8192 if DEVICE.type == "cuda" else 2048
        matrix = torch.randn(size, size, dtype=dtype, device=DEVICE)
        times = []
        for _ in range(8):
            start = now()
            matrix @ matrix.T
            times.append(now() - start)
        result[precision] = 2 * size**3 / min(times)
    return result


class Timed(Exception):
    """Ends a run before it saves anything. Its argument is the measurement."""


class Stopwatch(transformers.TrainerCallback):
    """Times the steps after the warm-up, counts their real tokens, and raises `Timed`."""

    def __init__(self, trainer, steps, profiled=False):
        self.steps = steps
        self.lengths = []
        self.start = None
        self.profiled = profiled
        self.seconds_by_kind = Counter()
        # Ours gets no credit for the matrix multiplications that it leaves out.
        self.skips_last_layer = isinstance(trainer, DetectorTrainer) and can_pack(trainer.model.backbone)
        step = trainer.training_step

        def counting(model, inputs, *rest):
            if self.start is not None:
                self.lengths += inputs["attention_mask"].sum(-1).tolist()
            return step(model, inputs, *rest)

        trainer.training_step = counting

    def on_step_begin(self, args, state, control, **_others):
        # One profile of many steps would scatter its records over the heap, and every step would need new memory.
        if self.profiled and self.start is not None:
            self.profiler = torch.profiler.profile()
            self.profiler.start()
            self.step_start = now()

    def on_step_end(self, args, state, control, model, **_others):
        if self.profiled and self.start is not None:
            seconds = now() - self.step_start
            self.profiler.stop()
            self.seconds_by_kind.update(seconds_by_kind(self.profiler, seconds))
            del self.profiler
        if state.global_step == WARM_UP_STEPS:
            self.start = now()
        if state.global_step == WARM_UP_STEPS + self.steps:
            seconds = now() - self.start
            config = model.config.get_text_config()
            if self.profiled:
                total = self.seconds_by_kind.total()
                raise Timed({kind: part / total for kind, part in self.seconds_by_kind.items()})
            # Forward and backward through every layer, for the real tokens alone.
            width = config.hidden_size
            inner = config.intermediate_size
            per_layer = sum(6 * n * (4 * width**2 + 2 * width * inner) + 12 * n * n * width for n in self.lengths)
            last_layer = 18 * sum(self.lengths) * width**2 if self.skips_last_layer else per_layer
            flops = (config.num_hidden_layers - 1) * per_layer + last_layer
            result = {"rate": sum(self.lengths) / seconds, "flops": flops / seconds}
            raise Timed(result | {"precision": "bf16" if args.bf16 else "fp32"})


def train(contender, data, backbone, steps, batch_size, profiled=False, settings=None):
    """The whole file is the training set, so that grouping by length and the used vocabulary are as in a real run.

    `settings` are further flags of ours. The other contenders get the same adapters, quantisation and checkpointing.
    """
    texts = [example.text for example in read_examples(data, ["text"]) if example.text.strip()]
    settings = {"max_length": MAX_LENGTH, "per_device_train_batch_size": batch_size} | (settings or {})
    with tempfile.TemporaryDirectory() as folder:
        try:
            if contender == "ours":
                train_ours(texts, backbone, steps, settings, folder, profiled)
            else:
                train_stock(texts, backbone, steps, settings, folder, is_tuned=contender == "tuned stock")
        except Timed as timed:
            return timed.args[0]
    raise RuntimeError(f"{data} has too few rows for {steps} steps.")


def train_ours(texts, backbone, steps, settings, folder, profiled):
    original = DetectorTrainer.train

    def timed(trainer, **options):
        trainer.add_callback(Stopwatch(trainer, steps, profiled))
        return original(trainer, **options)

    files = {"train_file": labelled_file(folder, texts), "dev_file": labelled_file(folder, texts[:2])}
    settings = LIKE_STOCK | settings
    with patch.object(DetectorTrainer, "train", timed):
        hf_detect.train("custom", model_name_or_path=backbone, **files, **settings, output_dir=Path(folder, "out"))


def stock_model(backbone, args):
    """`AutoModelForSequenceClassification`, with the adapters that our `args` ask for. It fetches no kernels."""
    options = four_bit_options(args.device, torch.bfloat16 if HAS_BF16 else torch.float32) if args.load_in_4bit else {}
    with loading(str(backbone), "backbone"):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(backbone, **options)
        if not args.use_peft:
            return model
        lora = {"r": args.lora_r, "lora_alpha": args.lora_alpha, "lora_dropout": LORA_DROPOUT}
        return get_peft_model(model, LoraConfig(task_type="SEQ_CLS", target_modules="all-linear", **lora))


def train_stock(texts, backbone, steps, settings, folder, is_tuned):
    ours = hf_detect.DetectorArguments(folder, **settings)
    model = stock_model(backbone, ours)
    batch_size = ours.per_device_train_batch_size
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    encoded = tokenizer(texts, truncation=True, max_length=ours.max_length)
    tuned = {"train_sampling_strategy": "group_by_length", "bf16": HAS_BF16} if is_tuned else {}
    args = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=batch_size,
        activation_checkpointing=ours.activation_checkpointing,
        optim="adamw_torch_fused",
        use_cpu=DEVICE.type == "cpu",
        **tuned,
    )
    args._n_gpu = ours.n_gpu  # or it would take every GPU, and a batch for each
    trainer = transformers.Trainer(
        model,
        args,
        train_dataset=Dataset.from_dict({**encoded, "labels": [row % 2 for row in range(len(texts))]}),
        processing_class=tokenizer,
    )
    if tuned:
        # Grouping runs from long batches to short ones, so a few steps must be drawn from the whole epoch.
        order = list(trainer._get_train_sampler())
        batches = [order[start : start + batch_size] for start in range(0, len(order) - batch_size, batch_size)]
        by_length = sorted(batches, key=lambda rows: len(encoded["input_ids"][rows[0]]))
        spread = [by_length[(2 * step + 1) * len(batches) // (2 * steps)] for step in range(steps)]
        trainer._get_train_sampler = lambda *_: [row for rows in batches[:WARM_UP_STEPS] + spread for row in rows]
    trainer.add_callback(Stopwatch(trainer, steps))
    trainer.train()


def prepare(data, backbone, folder):
    """A detector and its exports. Speed does not depend on what they have learnt."""
    rows = labelled_file(folder, sample(data, 4))
    model = Path(folder, "ours")
    flags = {"model_name_or_path": backbone, "max_steps": 1, "save_strategy": "no", "max_length": MAX_LENGTH}
    for command in (
        words("train", "custom", train_file=rows, dev_file=rows, output_dir=model, **flags),
        words("export", model, output=Path(folder, "ours, ONNX"), check_file=rows),
        words("export", model, "--int8", output=Path(folder, "ours, ONNX int8"), check_file=rows),
    ):
        status = hf_detect.main(command)
        if status:
            sys.exit(status)
    return {}


def timed_on(texts, backbone, work):
    """Every contender is credited with the tokens of the truncated texts, though ours scores the rest too."""
    encoded = transformers.AutoTokenizer.from_pretrained(backbone)(texts, truncation=True, max_length=MAX_LENGTH)
    work(texts[:4])
    start = now()
    work(texts)
    return {"rate": sum(map(len, encoded["input_ids"])) / (now() - start)}


def predict(contender, data, backbone, rows, folder):
    if contender != "pipeline":
        return timed_on(
            sample(data, rows), backbone, hf_detect.Detector.from_pretrained(Path(folder, contender)).predict
        )
    stock = transformers.pipeline("text-classification", model=backbone, truncation=True, max_length=MAX_LENGTH)
    return timed_on(sample(data, rows), backbone, stock)


def augment(contender, data, backbone, rows):
    if contender == "ours":
        masked_lm = MaskedLm(backbone)
        return timed_on(sample(data, rows), backbone, lambda ts: masked_lm(ts, "en", list(map(random.Random, ts))))
    fill = transformers.pipeline("fill-mask", model=backbone, top_k=1)

    def one_call_for_each_mask(texts):
        for text in texts:
            for span in pick_words(text, random.Random(text)):
                fill(replace_spans(text, [span], [fill.tokenizer.mask_token]))

    return timed_on(sample(data, rows), backbone, one_call_for_each_mask)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (device, train, prepare, predict, augment)}
    measurement = jobs[sys.argv[1]](**json.loads(sys.argv[2]))
    print("\n" + json.dumps(measurement | {"memory": peak_memory()}))
