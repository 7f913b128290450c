"""Each optimisation against the gradient of a plain padded batch."""

import platform
import resource
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import create_autospec

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModel

from hf_detect.inference.runtimes import packing
from hf_detect.inference.runtimes.packed_attention import PackedTexts, packed_attention
from hf_detect.inference.runtimes.packing import packed
from hf_detect.model.configuration import DetectorConfig
from hf_detect.model.modeling import DetectorModel
from hf_detect.training.fast import path
from hf_detect.training.fast.dropout import cheap_dropout, dropout
from hf_detect.training.fast.embeddings import train_used_rows
from hf_detect.training.fast.memory import keep_freed_memory
from hf_detect.training.fast.precision import bf16_hidden_states
from tests.support.commands import assert_same_weights, run

MASK = (torch.arange(30) < torch.tensor([[30], [4], [17], [9]])).long()
IDS = torch.randint(5, 30, MASK.shape, generator=torch.Generator().manual_seed(0)) * MASK + (1 - MASK)
IDS[0, 3] = 1  # a text that spells out the padding token


def gradients(model, logits):
    logits.square().sum().backward()
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.grad is not None}


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta", "bert"])
@pytest.mark.parametrize("trick", ["first token", "packing", "used rows"])
def test_gradient_is_that_of_the_stock_backbone(kind, trick, backbone):
    stock, ours = (AutoModel.from_pretrained(backbone(kind, dropout=0.0)) for _ in range(2))
    config = DetectorConfig(
        text_config=ours.config, head_list=[{"name": "head", "classes": ["a", "b"]}], head_dropout=0
    )
    model = DetectorModel.from_backbone(ours, config).train()
    expected = gradients(stock, model.classifier(stock(IDS, MASK).last_hidden_state[:, 0]))
    applied = {
        "first token": nullcontext,
        "packing": lambda: packed(ours),
        "used rows": lambda: train_used_rows(
            ours.get_input_embeddings(), Dataset.from_dict({"input_ids": IDS.tolist()})
        ),
    }
    with applied[trick]():
        actual = gradients(ours, model(IDS, MASK).head_logits)
    if trick == "used rows":
        table = expected.pop("embeddings.word_embeddings.weight")
        expected["embeddings.word_embeddings.used_rows"] = table[table.any(-1)]
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "packs"), [("roberta", True), ("roberta", False), ("mpnet", False), ("gemma2", False)]
)
def test_mean_pooling_has_the_gradient_of_each_text_alone(kind, packs, backbone):
    stock, ours = (AutoModel.from_pretrained(backbone(kind, dropout=0.0)) for _ in range(2))
    heads = [{"name": "head", "classes": ["a", "b"]}]
    config = DetectorConfig(text_config=ours.config, head_list=heads, head_dropout=0, pooling="mean")
    model = DetectorModel.from_backbone(ours, config).train()
    means = [stock(ids[real.bool()][None]).last_hidden_state.mean(1) for ids, real in zip(IDS, MASK, strict=True)]
    expected = gradients(stock, model.classifier(torch.cat(means)))
    with packed(ours) if packs else nullcontext():
        torch.testing.assert_close(gradients(ours, model(IDS, MASK).head_logits), expected, atol=1e-5, rtol=1e-4)


# float64 is padded as bf16 is, and can be compared exactly.
@given(st.lists(st.integers(1, 50), min_size=1, max_size=12), st.sampled_from([torch.float32, torch.float64]))
def test_packed_attention_with_gradients_is_that_of_each_text_alone(lengths, dtype):
    generator = torch.Generator().manual_seed(0)
    states = torch.randn(3, 1, 2, sum(lengths), 4, generator=generator, dtype=dtype, requires_grad=True)
    by_text = [scaled_dot_product_attention(*text, scale=0.3) for text in states.split(lengths, -2)]
    expected = torch.cat(by_text, -2).transpose(1, 2)
    options = {"packed_texts": PackedTexts(torch.tensor(lengths)), "first_token_attention": None, "drop": dropout}
    actual, _ = packed_attention(torch.nn.Identity(), *states, None, scaling=0.3, dropout=0, **options)
    torch.testing.assert_close(actual, expected)
    by_output = (torch.autograd.grad(output.square().sum(), states) for output in (actual, expected))
    torch.testing.assert_close(*by_output, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_hidden_states_in_bf16_give_float32_gradients_near_the_exact_ones(kind, backbone):
    exact, ours = (AutoModel.from_pretrained(backbone(kind, dropout=0.0)).train() for _ in range(2))
    expected = gradients(exact, exact(IDS, MASK).last_hidden_state[:, 0, :2])
    with packed(ours), bf16_hidden_states(ours):
        assert ours(input_ids=IDS, attention_mask=MASK).last_hidden_state.dtype == torch.float32
        with torch.autocast("cpu"):
            hidden = ours(input_ids=IDS, attention_mask=MASK).last_hidden_state
        actual = gradients(ours, hidden[:, 0, :2].float())
    assert hidden.dtype == torch.bfloat16
    assert {gradient.dtype for gradient in actual.values()} == {torch.float32}
    actual, expected = (torch.cat([side[name].flatten() for name in expected]) for side in (actual, expected))
    assert (actual - expected).norm() < 0.03 * expected.norm()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It sets glibc's allocator.")
def test_freed_memory_is_kept_in_the_block_and_given_back_after_it():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def released_by_freeing():
        values = torch.ones(size, dtype=torch.uint8)
        before = resident()
        del values
        return before - resident()

    size = 512 << 20
    with keep_freed_memory():
        assert released_by_freeing() < 0.1 * size
        kept = resident()
    assert kept - resident() > 0.9 * size
    assert released_by_freeing() > 0.9 * size


@pytest.mark.parametrize("kind", ["roberta", "electra", "mpnet", "gemma2"])
def test_a_run_in_many_micro_batches_gives_the_weights_of_the_plain_path(
    kind, backbone, pan_flags, tmp_path, monkeypatch
):
    for module in (packing, path):
        monkeypatch.setattr(module, "CPU_MICRO_BATCH_TOKENS", 64)
    flags = pan_flags | {"model_name_or_path": backbone(kind, dropout=0.0), "head_dropout": 0, "weight_decay": 0}
    for fast_path in (True, False):
        run("train", "pan", **flags, adam_epsilon=1e-4, fast_path=fast_path, output_dir=tmp_path / str(fast_path))
    assert_same_weights(tmp_path / "True", tmp_path / "False")


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=64), st.booleans())
def test_micro_batches_hold_every_row_once(lengths, on_cpu):
    for split in (packing.split_packed(lengths), path.split_padded(lengths, on_cpu)):
        assert all(split)
        assert sorted(row for rows in split for row in rows) == list(range(len(lengths)))


def test_cheap_dropout_has_the_stock_rate_scale_and_gradient_and_follows_the_seed():
    values = torch.ones(1001, 999, requires_grad=True)
    torch.manual_seed(0)
    dropped = dropout(values, 0.1)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.002)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert torch.equal(torch.autograd.grad(dropped.sum(), values)[0], dropped)
    assert not torch.equal(dropout(values, 0.1), dropped)
    torch.manual_seed(0)
    layer = torch.nn.Sequential(torch.nn.Dropout(0.1))
    with cheap_dropout(layer):
        assert torch.equal(layer(values), dropped)
        assert torch.equal(layer.eval()(values), values)


def varlen_attention(query, key, value, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, softmax_scale, causal):
    """What flash-attn documents for `flash_attn_varlen_func`."""
    lengths = cu_seqlens_q.diff().tolist()
    assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q.equal(cu_seqlens_k) and not causal
    assert max_seqlen_q == max_seqlen_k == max(lengths)
    by_text = zip(*(states.transpose(0, 1).split(lengths, 1) for states in (query, key, value)), strict=True)
    outputs = [scaled_dot_product_attention(*states, scale=softmax_scale) for states in by_text]
    return torch.cat(outputs, 1).transpose(0, 1).contiguous()


@pytest.mark.parametrize("mean_pooling", [False, True])
def test_packing_for_flash_attention_gives_the_stock_weights(mean_pooling, exact_flags, tmp_path, monkeypatch):
    flags = exact_flags | {"mean_pooling": mean_pooling}
    run("train", "pan", **flags, fast_path=False, output_dir=tmp_path / "stock")
    kernel = create_autospec(varlen_attention, side_effect=varlen_attention)
    monkeypatch.setattr("hf_detect.training.fast.path.has_flash_attention", lambda *_: True)
    check = "transformers.PreTrainedModel._check_and_adjust_attn_implementation"
    monkeypatch.setattr(check, lambda _model, name, *_, **__: name or "sdpa")
    flash = "transformers.modeling_flash_attention_utils"
    monkeypatch.setattr(f"{flash}._lazy_imports", lambda *_, **__: (None, kernel, None, None, None))
    monkeypatch.setattr(f"{flash}._loaded_implementation", None)
    run("train", "pan", **flags, output_dir=tmp_path / "packed")
    assert len(kernel.call_args_list[0].kwargs["cu_seqlens_q"]) == 17
    assert_same_weights(tmp_path / "stock", tmp_path / "packed")
