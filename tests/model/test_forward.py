"""The model as transformers users call it, train it and save it."""

from copy import deepcopy

import pytest
import torch
from datasets import Dataset
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, Trainer, TrainingArguments, pipeline

from hf_detect import Detector, DetectorConfig, DetectorModel
from tests.support.commands import main_scores
from tests.support.rows import read_json, topic_rows

TEXTS = [row["text"] for row in topic_rows(4, seed=3)]
MASK = (torch.arange(7) < torch.tensor([[7], [3]])).long()
IDS = torch.arange(5, 19).view(2, 7) * MASK + (1 - MASK)


def with_heads(folder, *heads, **options):
    backbone = AutoModel.from_pretrained(folder, attn_implementation="eager")
    heads = list(heads) or [{"name": "head", "classes": ["a", "b", "c"]}]
    return DetectorModel.from_backbone(
        backbone, DetectorConfig(text_config=deepcopy(backbone.config), head_list=heads, **options)
    ).eval()


def is_calibrated(folder):
    head = read_json(folder / "config.json")["head_list"][0]
    return head["temperature"] != 1 or "accuse_below" in head


def assert_loads_by_every_route(folder):
    ours = main_scores(Detector.from_pretrained(folder).predict(TEXTS))
    inputs = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)(TEXTS, padding=True, return_tensors="pt")
    torch.testing.assert_close(
        AutoModel.from_pretrained(folder, trust_remote_code=True)(**inputs).logits.softmax(-1), ours
    )
    answers = pipeline("text-classification", model=str(folder), trust_remote_code=True)(TEXTS)
    assert [answer["score"] for answer in answers] == pytest.approx(ours.amax(-1).tolist(), abs=1e-5)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gemma2"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_states_and_attentions_are_the_backbones_in_the_callers_order(kind, side, backbone):
    stock = AutoModel.from_pretrained(backbone(kind), attn_implementation="eager")
    model, wanted = with_heads(backbone(kind)), {"output_hidden_states": True, "output_attentions": True}
    ids, mask, real = IDS.clone(), MASK.clone(), slice(0, 3) if side == "right" else slice(4, 7)
    ids[1], mask[1] = (values[1].roll(real.start) for values in (IDS, MASK))
    padded, alone = model(ids, mask, **wanted), stock(IDS[1:, :3], **wanted)
    torch.testing.assert_close([layer[1:, real] for layer in padded.hidden_states], list(alone.hidden_states))
    torch.testing.assert_close([layer[1:, :, real, real] for layer in padded.attentions], list(alone.attentions))
    plain = model(ids, mask)
    assert (plain.loss, plain.hidden_states, plain.attentions) == (None, None, None)
    torch.testing.assert_close(padded.logits, plain.logits)
    torch.testing.assert_close(model(ids, mask, return_dict=False)[0], plain.logits)
    torch.testing.assert_close(
        model(inputs_embeds=model.get_input_embeddings()(ids), attention_mask=mask).logits, plain.logits
    )


def test_token_types_reach_the_backbone(backbone):
    model, types = with_heads(backbone("bert")), (torch.arange(7) > 1).long().expand(2, 7)
    expected = AutoModel.from_pretrained(backbone("bert"))(IDS, MASK, token_type_ids=types).last_hidden_state[:, 0]
    torch.testing.assert_close(model(IDS, MASK, token_type_ids=types).embeddings, expected)
    assert not torch.allclose(model(IDS, MASK).embeddings, expected)


def test_a_longformers_first_token_attends_to_all(backbone, trainer_for):
    model = trainer_for(model=backbone("longformer"), mean_pooling=False).model.eval()
    first = torch.zeros_like(IDS).index_fill(1, torch.tensor([0]), 1)
    expected = AutoModel.from_pretrained(backbone("longformer"))(IDS, MASK, global_attention_mask=first)
    torch.testing.assert_close(model(IDS, MASK).embeddings, expected.last_hidden_state[:, 0])


@pytest.mark.parametrize(
    ("kind", "labels", "loss"),
    [
        ("single", [1, 0], functional.cross_entropy),
        ("single", [-100, 1], functional.cross_entropy),
        ("binary", [1, 0], functional.cross_entropy),
        ("multi", [[1.0, 0], [1, 1]], functional.binary_cross_entropy_with_logits),
    ],
)
def test_the_loss_is_a_stock_classifiers_on_the_main_head(kind, labels, loss, backbone):
    model = with_heads(
        backbone("bert"),
        {"name": "main", "classes": ["a", "b"], "kind": kind, "temperature": 0.1},
        {"name": "other", "classes": ["x", "y"]},
    )
    output = model(IDS, MASK, labels=torch.tensor(labels))
    torch.testing.assert_close(output.loss, loss(output.logits, torch.tensor(labels)))
    with pytest.raises(ValueError, match="label"):
        model(IDS, MASK, labels=torch.tensor([2, 0]))


def test_flat_targets_give_the_loss_of_every_head(backbone):
    model = with_heads(
        backbone("bert"), *({"name": name, "classes": ["a", "b"]} for name in "xy"), head_losses={"y": {"weight": 3}}
    )
    output = model(IDS, MASK, labels=torch.tensor([[1, 0, 0, 1], [0, 1, torch.nan, torch.nan]]))
    x, y = (logits.log_softmax(-1) for logits in output.head_logits.split(2, dim=1))
    torch.testing.assert_close(output.loss, -(x[0, 0] + 3 * y[0, 1] + x[1, 1]) / 2)


def test_a_plain_trainer_trains_it_and_its_folder_works_without_the_old_calibration(topic_model, tmp_path):
    model = AutoModel.from_pretrained(topic_model, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(topic_model, trust_remote_code=True)
    rows = topic_rows(96, 2, ("light", "road", "fruit"))  # the opposite of what it knows
    dataset = Dataset.from_list(
        [{**tokenizer(row["text"]), "label": model.config.label2id[row["label"]]} for row in rows]
    )
    args = TrainingArguments(tmp_path, learning_rate=5e-3, num_train_epochs=8, use_cpu=True, save_strategy="no")
    trainer = Trainer(model, args, train_dataset=dataset, processing_class=tokenizer)
    with pytest.warns(UserWarning, match="calibration is dropped"):
        trainer.train()
    trainer.save_model()
    output = trainer.predict(dataset)
    assert (output.predictions.argmax(-1) == output.label_ids).mean() > 0.9
    assert (is_calibrated(topic_model), is_calibrated(tmp_path)) == (True, False)
    assert_loads_by_every_route(tmp_path)


@pytest.mark.filterwarnings("ignore:The weights change")
@pytest.mark.parametrize("change", ["none", "half precision", "one layer"])
def test_save_pretrained_alone_keeps_a_calibration_exactly_while_the_weights_stay(change, topic_model, tmp_path):
    model = AutoModel.from_pretrained(topic_model, trust_remote_code=True)
    model(IDS, MASK, labels=torch.tensor([0, 1])).loss.backward()
    if change == "one layer":
        torch.optim.SGD(model.backbone.encoder.layer[0].output.parameters(), lr=0.01).step()
    model.to(torch.bfloat16 if change == "half precision" else torch.float32).save_pretrained(tmp_path)
    assert is_calibrated(tmp_path) == (change != "one layer")
    if change != "half precision":
        assert_loads_by_every_route(tmp_path)


def test_a_saved_pipeline_loads_by_every_route(topic_model, tmp_path):
    pipeline("text-classification", model=str(topic_model), trust_remote_code=True).save_pretrained(tmp_path)
    assert is_calibrated(tmp_path)
    assert_loads_by_every_route(tmp_path)
