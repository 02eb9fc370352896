"""The sentence encoder that the quickstart quantizes: MiniLM from Hugging Face, or a small generated stand-in."""

from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import requests
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from examples.client import Feed

MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENS = 64


@dataclass(frozen=True)
class Encoder:
    """A model whose first output has a vector for each token."""

    title: str
    model: Path
    tokenizer: Tokenizer
    inputs: list[str]

    def tokenize(self, texts: list[str]) -> Feed:
        self.tokenizer.enable_padding(length=TOKENS)
        self.tokenizer.enable_truncation(TOKENS)
        encodings = self.tokenizer.encode_batch(texts)
        return {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
        }

    def feed(self, tokens: Feed) -> Feed:
        return {name: tokens[name] for name in self.inputs}


def hub_answers() -> bool:
    """The hub's own client retries for minutes before it gives up, so ask once, briefly."""
    try:
        return requests.head(huggingface_hub.hf_hub_url(MINILM, "tokenizer.json"), timeout=(5, 30)).ok
    except requests.RequestException:
        return False


def minilm() -> Encoder:
    """Raises OSError if the model is neither within reach nor in the hub client's cache."""
    offline = huggingface_hub.is_offline_mode() or not hub_answers()
    model, tokenizer = (
        huggingface_hub.hf_hub_download(MINILM, file, local_files_only=offline)
        for file in ("onnx/model.onnx", "tokenizer.json")
    )
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    return Encoder(MINILM, Path(model), Tokenizer.from_file(tokenizer), inputs)


def word_tokenizer(texts: list[str]) -> Tokenizer:
    splitter = pre_tokenizers.BertPreTokenizer()
    words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text.lower())})
    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = splitter
    return tokenizer


def random_model(words: int, width: int = 256, layers: int = 2) -> onnx.ModelProto:
    """An embedding, then the feed-forward blocks of a transformer."""
    random = np.random.default_rng(0)
    weights = {"table": random.standard_normal((words, width)), "gain": np.ones(width), "shift": np.zeros(width)}
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["x0"], "embedding")]
    for i in range(layers):
        weights[f"up{i}"] = random.standard_normal((width, 4 * width)) / np.sqrt(width)
        weights[f"down{i}"] = random.standard_normal((4 * width, width)) / np.sqrt(32 * width)
        nodes += [
            helper.make_node("LayerNormalization", [f"x{i}", "gain", "shift"], [f"normal{i}"], f"block{i}/norm"),
            helper.make_node("MatMul", [f"normal{i}", f"up{i}"], [f"wide{i}"], f"block{i}/up"),
            helper.make_node("Relu", [f"wide{i}"], [f"active{i}"], f"block{i}/relu"),
            helper.make_node("MatMul", [f"active{i}", f"down{i}"], [f"change{i}"], f"block{i}/down"),
            helper.make_node("Add", [f"x{i}", f"change{i}"], [f"x{i + 1}"], f"block{i}/residual"),
        ]
    graph = helper.make_graph(
        nodes,
        "generated",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info(f"x{layers}", TensorProto.FLOAT, ["batch", "tokens", width])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def generated(texts: list[str], folder: Path) -> Encoder:
    """An untrained encoder of the words in `texts`. It finds sentences alike only if they share words."""
    tokenizer = word_tokenizer(texts)
    onnx.save(random_model(tokenizer.get_vocab_size()), folder / "generated.onnx")
    return Encoder("a generated, untrained encoder", folder / "generated.onnx", tokenizer, ["input_ids"])
