"""Downloads the encoder as ONNX, and writes the language model as GGUF in f16, into a folder.

Two further GGUF files have the same weights, but the kinds of vocabulary and rotary embedding that
Llama 2 and Llama 3 have. Their text is nonsense, and serves to compare two readers of one file.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

ENCODER = "Xenova/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read_json(name: str) -> Any:
    return json.loads(Path(hf_hub_download(LANGUAGE_MODEL, name)).read_text("utf-8"))


def add_vocabulary(writer: gguf.GGUFWriter, variant: str) -> None:
    tokenizer = read_json("tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    added = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    types = [kinds.CONTROL if at in added else kinds.NORMAL for at in range(len(tokens))]
    if variant == "sentencepiece":
        tokens = [token.replace("\u0120", "\u2581") for token in tokens]
        tokens[-256:] = [f"<0x{byte:02X}>" for byte in range(256)]
        types[-256:] = [kinds.BYTE] * 256
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(at) for at in range(len(tokens))])
    else:
        merges = tokenizer["model"]["merges"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(variant)
        writer.add_token_merges([it if isinstance(it, str) else " ".join(it) for it in merges])
    writer.add_token_list(tokens)
    writer.add_token_types(types)


def write_gguf(path: Path, variant: str) -> None:
    config = read_json("config.json")
    head_width = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    add_vocabulary(writer, variant)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(LANGUAGE_MODEL, "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:
            # GGUF makes neighbours of the rows that rotate together.
            halves = tensor.reshape(-1, 2, head_width // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        rounded = tensor.astype(np.float16 if tensor.ndim == 2 else np.float32)
        writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), rounded)
    if variant == "llama-bpe":
        writer.add_tensor("rope_freqs.weight", np.linspace(1, 2, head_width // 2, dtype=np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    folder = Path(sys.argv[1])
    for name, source in [("f32", "model"), ("int8", "model_quantized")]:
        shutil.copy(hf_hub_download(ENCODER, f"onnx/{source}.onnx"), folder / f"{name}.onnx")
    write_gguf(folder / "f16.gguf", "smollm")
    for variant in ["llama-bpe", "sentencepiece"]:
        write_gguf(folder / f"f16-{variant}.gguf", variant)


if __name__ == "__main__":
    main()
