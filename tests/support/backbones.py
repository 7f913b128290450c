"""Real architectures at tiny size, with random weights and tokenizers trained on the spot."""

import io
import json

import sentencepiece
import torch
import transformers
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors, trainers

from .rows import CORPUS

SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
POSITIONS = 64


def byte_level_bpe():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"vocab_size": 700, "special_tokens": SPECIAL, "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(**options))
    return tokenizer


def roberta_tokenizer():
    model = json.loads(byte_level_bpe().to_str())["model"]
    return transformers.RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))


def xlm_roberta_tokenizer():
    words = sorted({word for text in CORPUS for word in text.split() if word.isalpha()})
    letters = sorted(set("".join(CORPUS).replace(" ", "▁")))
    pieces = [(f"▁{word}", -5.0) for word in words] + [(letter, -9.0) for letter in letters]
    return transformers.XLMRobertaTokenizer(vocab=[(token, 0.0) for token in SPECIAL] + pieces)


def decoder_tokenizer():
    """Like Gemma's, it pads on the left and has a line break as an added token. Like GPT-2's, it has no pad token."""
    tokenizer = byte_level_bpe()
    tokenizer.add_tokens([AddedToken("\n", normalized=False)])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.TokenizersBackend(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", padding_side="left"
    )


def save_backbone(kind, folder, dropout=0.1, **overrides):
    """With `id2label` it is a sequence classifier."""
    encoder = {**SIZE, "hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout, "pad_token_id": 1}
    tokenizer, options = {
        "roberta": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS + 2}),
        "xlm-roberta": (xlm_roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS + 2}),
        "mpnet": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS + 2}),
        "bert": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS}),
        "electra": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS}),
        "longformer": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS + 2, "attention_window": 4}),
        "deberta-v2": (roberta_tokenizer, encoder | {"max_position_embeddings": POSITIONS, "pooler_hidden_size": 32}),
        "distilbert": (
            roberta_tokenizer,
            {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64, "pad_token_id": 1},
        ),
        "modernbert": (roberta_tokenizer, SIZE | {"pad_token_id": 1, "max_position_embeddings": POSITIONS}),
        "xlnet": (roberta_tokenizer, {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64, "dropout": dropout}),
        "gemma2": (
            decoder_tokenizer,
            SIZE | {"num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": POSITIONS},
        ),
    }[kind]
    tokenizer = tokenizer()
    # Wider than usual, so that even an untrained model's scores depend on the text.
    options = options | {"vocab_size": len(tokenizer), "initializer_range": 0.1} | overrides
    config = transformers.AutoConfig.for_model(kind, **options)
    torch.manual_seed(0)
    auto = transformers.AutoModelForCausalLM if kind in ("gemma2", "xlnet") else transformers.AutoModelForMaskedLM
    if "id2label" in overrides:
        auto = transformers.AutoModelForSequenceClassification
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_marian(folder, only_word, targets=()):
    """A Marian model that can say nothing but `only_word`, which shows which model a text last went through."""
    folder.mkdir(parents=True)
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=proto, vocab_size=200, hard_vocab_limit=False, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    tokens = ["</s>", "<unk>", "<pad>", f"▁{only_word}", *map(pieces.id_to_piece, range(3, pieces.get_piece_size()))]
    tokens += [f">>{target}<<" for target in targets]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    for side in ("source", "target"):
        (folder / f"{side}.spm").write_bytes(proto.getvalue())
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    transformers.MarianTokenizer(*files).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.MarianConfig(
        **{f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in sizes.items()},
        vocab_size=len(vocabulary),
        d_model=16,
        max_position_embeddings=256,
        eos_token_id=0,
        pad_token_id=2,
        decoder_start_token_id=2,
    )
    model = transformers.MarianMTModel(config)
    model.final_logits_bias[0, 3] = 100
    model.save_pretrained(folder)
