"""llama.cpp on a model of a given shape. It needs `gguf`, and `llama-cpp-python` built here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from llama_cpp import Llama


def _write(path: Path, config: Any, kind: str) -> None:
    """Random weights. As in llama.cpp's own files, 4-bit layers come with 8-bit embeddings."""
    writer, width, inner = (
        gguf.GGUFWriter(path, "llama"),
        config.hidden_size,
        config.intermediate_size,
    )
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(width)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    generator, shared = np.random.default_rng(0), config.head_dim * config.num_key_value_heads

    def add(name: str, *shape: int, kind: str = kind) -> None:
        stored = gguf.GGMLQuantizationType[kind if len(shape) > 1 else "F32"]
        values = gguf.quantize(generator.standard_normal(shape, np.float32) / 50, stored)
        writer.add_tensor(f"{name}.weight", values, raw_dtype=stored)

    add("token_embd", config.vocab_size, width, kind="F16" if kind == "F16" else "Q8_0")
    add("output_norm", width)
    shapes: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_norm": (width,)}
    shapes |= {"attn_q": (width, width), "attn_k": (shared, width), "attn_v": (shared, width)}
    shapes |= {"attn_output": (width, width), "ffn_down": (width, inner)}
    shapes |= {"ffn_gate": (inner, width), "ffn_up": (inner, width)}
    for layer in range(config.num_hidden_layers):
        for name, shape in shapes.items():
            add(f"blk.{layer}.{name}", *shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decoder(folder: Path, config: Any, kind: str, threads: int, tokens: int) -> Callable[[], None]:
    """A call that decodes so many tokens, without sampling."""
    _write(path := folder / f"{kind}.gguf", config, kind)
    model = Llama(str(path), n_threads=threads, n_threads_batch=threads, verbose=False)

    def decode() -> None:
        model.reset()
        for token in range(tokens):
            model.eval([token])

    return decode
