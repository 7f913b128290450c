"""`DetectorTrainer`, used as any Trainer is."""

import inspect
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
from datasets import ClassLabel, Dataset, DatasetDict
from peft import IA3Config, LoraConfig, PromptTuningConfig
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from hf_detect import Detector, DetectorArguments, DetectorTrainer, InputError
from hf_detect.inference.runtimes import packing
from hf_detect.training.evaluation import EvaluatingTrainer
from hf_detect.training.step import StepTrainer
from tests.support.commands import assert_same_weights, main_scores, metrics_of
from tests.support.rows import pan_rows, topic_rows

EXACT = {"head_dropout": 0, "optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0, "warmup_steps": 0}
EXACT |= {"weight_decay": 0}
TEXTS = [row["text"] for row in topic_rows(9, seed=3)]


class Weighted(DetectorTrainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        _, outputs = super().compute_loss(model, inputs, return_outputs=True)
        loss = (outputs.row_losses * inputs["weight"]).mean()
        return (loss, outputs) if return_outputs else loss


class AsForAnyClassifier(DetectorTrainer):
    """Written with no thought of ours: it passes every column on, and divides by the count that it is given."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = torch.nn.functional.cross_entropy(outputs.logits, labels, reduction="sum") / num_items_in_batch
        return (loss, outputs) if return_outputs else loss


def finished(trainer):
    trainer.train()
    trainer.save_model()
    return trainer.args.output_dir


@pytest.fixture
def exact(trainer_for, backbone):
    return lambda *names, **options: trainer_for(
        *names, **{"model": backbone("roberta", dropout=0.0)} | EXACT | options
    )


def test_it_overrides_no_private_method_and_leans_on_two_facts_of_trainer():
    assert issubclass(DetectorTrainer, Trainer)
    assert issubclass(DetectorArguments, TrainingArguments)
    trainers = ((ours, Trainer) for ours in (DetectorTrainer, EvaluatingTrainer, StepTrainer))
    for ours, theirs in (*trainers, (DetectorArguments, TrainingArguments)):
        assert not [name for name in vars(ours) if name[0] == "_" != name[1] and callable(getattr(theirs, name, None))]
    assert "self.save_model(output_dir, _internal_call=True)" in inspect.getsource(Trainer._save_checkpoint)
    assert "loss / self.current_gradient_accumulation_steps" in inspect.getsource(Trainer.training_step)


@pytest.mark.parametrize("probe", [False, True])
def test_a_row_of_weight_two_counts_as_two_rows(probe, exact, tmp_path):
    """Each run takes one step on all its rows. The weights average 1, as the count of rows does."""
    rows = topic_rows(12)
    weighted = [row | {"weight": 2.0 * (index < 6)} for index, row in enumerate(rows)]
    # A probe standardises over all rows, so there the others stay, with other labels that must not matter.
    relabelled = [row | {"label": "road"} if not row["weight"] else row for row in weighted]
    dev = [row | {"weight": 1} for row in rows]
    finished(exact("a", Weighted, train_dataset=weighted, eval_dataset=dev, linear_probe=probe))
    second = {"trainer_type": Weighted, "train_dataset": relabelled} if probe else {"train_dataset": rows[:6] * 2}
    finished(exact("b", **second, eval_dataset=dev, linear_probe=probe))
    finished(exact("unweighted", train_dataset=rows, eval_dataset=dev, linear_probe=probe))
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "a", tmp_path / "unweighted")


def test_a_usual_loss_gives_our_weights_however_the_step_is_divided(exact, tmp_path):
    finished(exact("ours"))
    finished(exact("usual", AsForAnyClassifier, per_device_train_batch_size=4, gradient_accumulation_steps=4))
    assert_same_weights(tmp_path / "ours", tmp_path / "usual")


@pytest.mark.parametrize("options", [{}, {"peft_config": LoraConfig()}, {"linear_probe": True, "eval_dataset": None}])
def test_a_subclass_has_the_dev_loss_of_whole_texts(options, exact):
    """The texts have from one to several windows. A probe without dev rows is measured by cross-validation."""

    class OneMore(AsForAnyClassifier):
        def compute_loss(self, model, inputs, return_outputs=False, **options):
            loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **options)
            return (loss + 1, outputs) if return_outputs else loss + 1

    rows = [row | {"text": row["text"] + " river" * 9 * (n % 5), "weight": 1} for n, row in enumerate(topic_rows(30))]
    options = {"train_dataset": rows, "eval_dataset": rows[:13], "max_length": 16, "fit_thresholds": False} | options
    losses = []
    for trainer_type in (DetectorTrainer, Weighted, OneMore):
        trainer = exact(trainer_type.__name__, trainer_type, **deepcopy(options))
        trainer.train()
        losses.append(trainer.evaluate()["eval_loss"])
    assert losses[1:] == pytest.approx([losses[0], losses[0] + 1], rel=1e-4)


@pytest.mark.parametrize("is_row_mean", [False, True])
def test_a_subclass_sees_undivided_batches_and_every_column(is_row_mean, trainer_for, monkeypatch):
    monkeypatch.setattr(packing, "CPU_MICRO_BATCH_TOKENS", 64)
    seen = []

    class Noting(DetectorTrainer):
        loss_is_row_mean = is_row_mean

        def compute_loss(self, model, inputs, *args, **options):
            seen.extend([inputs] * model.training)
            states = model(inputs["input_ids"], inputs["attention_mask"], output_hidden_states=True).hidden_states
            assert states[-1].shape[:2] == inputs["input_ids"].shape
            return super().compute_loss(model, inputs, *args, **options)

    odd = [{"n": n, "gap": n or None, "mixed": [n, "x"][n % 2], "nested": {str(n): 1}} for n in range(16)]
    rows = [row | cells for row, cells in zip(topic_rows(16), odd, strict=True)]
    trainer_for("out", Noting, train_dataset=rows).train()
    assert (len(seen) > 1) == is_row_mean
    for batch in seen:
        assert batch["text"] == [rows[n]["text"] for n in batch["n"]]
        assert batch["nested"] == [f'{{"{n}": 1}}' for n in batch["n"]]
        torch.testing.assert_close(batch["gap"], batch["n"].where(batch["n"] > 0, torch.nan), equal_nan=True)
    assert sorted(n for batch in seen for n in batch["n"].tolist()) == list(range(16))


def test_callbacks_metrics_and_predictions_are_those_of_a_classifier(trainer_for):
    names, evaluations = ["road", "light", "fruit"], []
    train, dev = (
        Dataset.from_list([row | {"label": names.index(row["label"])} for row in topic_rows(count, count)]).cast_column(
            "label", ClassLabel(names=names)
        )
        for count in (96, 21)
    )

    class Noting(TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_others):
            evaluations.append(metrics)

    def right(prediction):
        return {"right": (prediction.predictions.argmax(-1) == prediction.label_ids).mean()}

    options = {"compute_metrics": right, "callbacks": [Noting()], "metric_for_best_model": "right"}
    trainer = trainer_for(train_dataset=train, eval_dataset=dev, num_train_epochs=4, fit_thresholds=False, **options)
    detector = Detector.from_pretrained(finished(trainer))
    assert [metrics["eval_right"] for metrics in evaluations] == [metrics["eval_accuracy"] for metrics in evaluations]
    assert trainer.evaluate()["eval_right"] == max(metrics["eval_right"] for metrics in evaluations) > 0.9
    assert trainer.evaluate({"few": dev.select(range(5))})["eval_few_accuracy"] > 0.7

    output = trainer.predict(dev)
    assert output.label_ids.tolist() == dev["label"][:]
    assert output.metrics["test_accuracy"] == metrics_of(Path(trainer.args.output_dir))["accuracy"]
    logits = torch.from_numpy(output.predictions)
    assert output.metrics["test_loss"] == pytest.approx(
        torch.nn.functional.cross_entropy(logits, torch.tensor(dev["label"])).item(), 1e-4
    )
    torch.testing.assert_close(logits.softmax(-1), main_scores(detector.predict(dev)), atol=1e-5, rtol=0)
    unlabelled = trainer.predict([{"text": text} for text in (*dev["text"], "")])
    assert (unlabelled.label_ids, len(unlabelled.predictions)) == (None, 22)
    assert trainer.predict([{"text": "apple", "label": None}, dev[0] | {"label": "light"}]).label_ids.tolist() == [
        -100,
        1,
    ]


def test_thresholds_are_never_fitted_on_rows_that_are_only_evaluated(pan_model, trainer_for):
    trainer = trainer_for(model=pan_model, train_dataset=pan_rows(14, 2), eval_dataset=pan_rows(35, 3), learning_rate=0)
    trainer.evaluate()
    on_dev = trainer.model.config.heads
    output = trainer.predict(pan_rows(35, seed=4, noise=1))
    assert trainer.model.config.heads == on_dev
    assert 0.5 <= on_dev[1].fitted.override_threshold < 1
    assert output.heads["human"].label_ids.tolist() == (output.label_ids == 0).tolist()


def test_a_finished_detector_can_be_evaluated_as_it_is(topic_model, trainer_for):
    trainer = trainer_for(model=topic_model, train_dataset=None)
    assert trainer.evaluate()["eval_accuracy"] > 0.9
    scores = torch.from_numpy(trainer.predict({"text": TEXTS}).predictions).softmax(-1)
    torch.testing.assert_close(scores, main_scores(Detector.from_pretrained(topic_model).predict(TEXTS)))
    with pytest.raises(InputError, match="no train_dataset"):
        trainer.save_model()


def test_a_loaded_backbone_and_a_stock_collator_give_the_weights_of_its_name(exact, backbone, tmp_path):
    folder = backbone("roberta", dropout=0.0)
    finished(exact("name"))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for name, auto in (("bare", AutoModel), ("classifier", AutoModelForSequenceClassification)):
        # Loading by name draws a pooler's weights first, so the heads start elsewhere unless they are copied.
        trainer = exact(name, model=auto.from_pretrained(folder), data_collator=DataCollatorWithPadding(tokenizer))
        trainer.model.classifier.load_state_dict(exact("other").model.classifier.state_dict())
        finished(trainer)
        assert_same_weights(tmp_path / "name", tmp_path / name)


@pytest.mark.parametrize(
    ("config", "loaded"),
    [
        (LoraConfig(r=2, task_type="SEQ_CLS"), False),
        (LoraConfig(r=2, target_modules="all-linear"), True),
        (IA3Config(target_modules=["key", "value"], feedforward_modules=[]), False),
    ],
)
def test_adapters_train_the_heads_too_and_are_merged(config, loaded, trainer_for, backbone):
    model, before = backbone("roberta"), deepcopy(config)
    if loaded:
        model = AutoModel.from_pretrained(model)
        model.embeddings.LayerNorm.weight.data *= 2  # which its folder does not know
    trainer = trainer_for(model=model, peft_config=config)
    heads = trainer.model.classifier.weight.detach().clone()
    saved = AutoModel.from_pretrained(finished(trainer), trust_remote_code=True)
    assert config == before
    assert not torch.equal(saved.classifier.weight, heads)
    inputs = trainer.processing_class(TEXTS, padding=True, return_tensors="pt")
    torch.testing.assert_close(saved(**inputs).logits, trainer.model.eval()(**inputs).logits, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "name", "values"),
    [({"num_train_epochs": 5}, "learning_rate", [0.0, 5e-3]), ({"linear_probe": True}, "probe_penalty", [1e3, 1e-2])],
)
def test_a_search_finds_the_value_that_learns_and_training_then_starts_anew(
    options, name, values, trainer_for, tmp_path
):
    trainer = trainer_for(metric_for_best_model="loss", **options)
    best = trainer.hyperparameter_search(
        lambda trial: {name: trial.suggest_categorical(name, values)},
        n_trials=2,
        sampler=optuna.samplers.GridSampler({name: values}, seed=0),
    )
    assert best.hyperparameters == {name: values[1]}
    setattr(trainer.args, name, values[1])
    assert metrics_of(tmp_path / finished(trainer))["accuracy"] > 0.6
    assert trainer.evaluate()["eval_loss"] == pytest.approx(best.objective, 1e-4)


def test_a_search_maximises_the_selection_metric_and_builds_a_model_for_each_trial(trainer_for):
    ranks, scores = [], []

    class Noting(TrainerCallback):
        def on_evaluate(self, args, state, control, model, metrics, **_others):
            ranks.append(model.peft_config["default"].r)
            scores.append(metrics["eval_mean_macro_f1"])

    trainer = trainer_for(use_peft=True, callbacks=[Noting()], per_device_train_batch_size=4)

    def space(trial):
        return {"lora_r": 1 + trial.number, "learning_rate": 0.01 * trial.number}

    assert trainer.hyperparameter_search(space, n_trials=2).objective == max(scores) > min(scores)
    assert ranks == [1, 2]
    with pytest.raises(InputError, match="cannot vary 'max_length'"):
        trainer.hyperparameter_search(lambda trial: {"max_length": 16})


def test_without_dev_rows_it_splits_some_off_and_says_so(backbone, tmp_path, capsys):
    args = TrainingArguments(tmp_path, max_steps=1)
    trainer = DetectorTrainer(backbone("roberta"), args, train_dataset=topic_rows(30))
    assert (len(trainer.train_dataset), len(trainer.eval_dataset), trainer.args.learning_rate) == (24, 6, 5e-5)
    assert "6 are split off" in capsys.readouterr().err
    assert np.isfinite(trainer.train().training_loss)


def test_only_a_model_that_it_saved_is_replaced_unasked(trainer_for, tmp_path):
    first = trainer_for()
    for _ in range(2):
        finished(first)
    with pytest.raises(InputError, match="finished model"):
        trainer_for().train()
    with pytest.raises(InputError, match="finished model"):
        trainer_for("other").save_model(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_dataset": DatasetDict(train=Dataset.from_list(topic_rows(6)))}, "one of its splits: 'train'"),
        ({"train_dataset": ["apple", "bridge"]}, "position 0: expected a dict"),
        ({"train_dataset": None}, "Give train_dataset"),
        ({"eval_dataset": [{"text": "apple", "label": "nut"}]}, "the dev data, position 0: unknown label 'nut'"),
        ({"label_columns": "topic"}, "no column 'topic'; found 'text', 'label'"),
        ({"peft_config": PromptTuningConfig(num_virtual_tokens=2)}, "cannot be merged"),
        ({"model": torch.nn.Linear(1, 1)}, "not Linear"),
        ({"max_length": 0, "labels": "Both"}, "--labels is 'Both'.*--max_length is 0"),
    ],
)
def test_faults(options, message, trainer_for):
    with pytest.raises(InputError, match=message):
        trainer_for(**options)


def moved(trainer):
    """The names of the parameters that one `train` changes."""
    before = deepcopy(trainer.model.state_dict())
    trainer.train()
    return {name for name, weight in trainer.model.state_dict().items() if not torch.equal(weight, before[name])}


def test_every_weight_trains_a_second_time_and_under_the_callers_optimizer(trainer_for, backbone):
    trainer, wanted = trainer_for(), {"classifier.weight", "backbone.embeddings.word_embeddings.weight"}
    assert moved(trainer) & moved(trainer) >= wanted
    trainer = trainer_for("with-optimizer")
    trainer.optimizer = torch.optim.AdamW(trainer.model.parameters())
    assert moved(trainer) >= wanted
    model = AutoModel.from_pretrained(backbone("roberta"), dtype=torch.bfloat16)
    trainer = trainer_for("other", model=model, optimizers=(torch.optim.AdamW(model.parameters()), None))
    assert trainer.model.dtype == torch.float32
    with pytest.raises(InputError, match="lacks the heads"):
        trainer.train()


def test_replaced_arguments_are_derived_anew(tmp_path):
    args = DetectorArguments(tmp_path, eval_strategy=None, weight_decay=0.5)
    new = replace(args, metric_for_best_model="loss", use_peft=True, eval_steps=5)
    assert (new.greater_is_better, new.save_strategy, new.weight_decay) == (
        False,
        "steps",
        0.5,
    )
    assert replace(new, eval_strategy="no").load_best_model_at_end is False
    [parsed] = HfArgumentParser(DetectorArguments).parse_args_into_dataclasses(["--heads", "[]", "--eval_steps", "5"])
    assert (parsed.heads, parsed.save_steps) == ("[]", 5)


def test_a_subclass_of_the_arguments_may_have_its_own_post_init(tmp_path):
    @dataclass
    class Arguments(DetectorArguments):
        def __post_init__(self):
            super().__post_init__()
            self.weight_decay *= 2

    assert Arguments(tmp_path).weight_decay == 0.02


def test_changing_a_setting_that_is_fixed_once_built_is_refused(trainer_for):
    trainer = trainer_for()
    trainer.args.head_dropout = 0.5
    with pytest.raises(InputError, match="'head_dropout' cannot change"):
        trainer.train()


def test_a_model_that_still_holds_adapters_is_neither_trained_nor_saved_as_plain(topic_model, trainer_for, tmp_path):
    model = AutoModel.from_pretrained(topic_model, trust_remote_code=True)
    trainer = trainer_for(model=model, use_peft=True)
    trainer.train()
    DetectorArguments()  # resets Accelerate's state
    trainer.save_model()
    with pytest.raises(InputError, match="holds adapters"):
        trainer_for("again", model=model)
    with pytest.raises(ValueError, match="holds adapters"):
        model.save_pretrained(tmp_path / "plain")


def test_an_edited_loss_does_not_pass_for_the_run_that_left_checkpoints(trainer_for, tmp_path):
    def subclass(factor, has_source=True):
        method = f"def compute_loss(*a, **k): factor = {factor}; return DetectorTrainer.compute_loss(*a, **k)"
        source = f"class Edited(DetectorTrainer):\n {method}"
        path = tmp_path / f"recipe-{factor}-{has_source}.py"
        if has_source:
            path.write_text(source)
        names = {"DetectorTrainer": DetectorTrainer}
        exec(compile(source, str(path), "exec"), names)
        return names["Edited"]

    trainer_for("out", subclass(1)).train()
    trainer_for("out", subclass(1)).train()
    for other in (subclass(2), subclass(1, has_source=False)):
        with pytest.raises(InputError, match="code may have changed"):
            trainer_for("out", other).train()
    assert trainer_for("out", subclass(2)).train("last").global_step == 3


def test_building_a_trainer_augments_nothing_and_training_draws_the_same_numbers(trainer_for, monkeypatch, tmp_path):
    calls = []

    def augment(texts, *_others):
        calls.append(torch.rand(draws))
        return {"aeda": [f"{text} !" for text in texts]}

    monkeypatch.setattr("hf_detect.training.preprocessing.augment_rows", augment)
    for draws in (1, 99):
        trainer = trainer_for(str(draws), augment=["aeda"])
        assert len(calls) == (draws > 1)
        finished(trainer)
        assert len(trainer.train_dataset) == 96
    assert_same_weights(tmp_path / "1", tmp_path / "99")
