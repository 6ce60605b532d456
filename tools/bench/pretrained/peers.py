"""Runs a job's model in another runtime. Each function returns what replaces the job's `run`."""

import importlib
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tools.bench.pretrained.jobs import NEW_TOKENS, PROMPT_TOKENS, Case
from tools.bench.workload import Fn


def _through_onnx(case: Case, load: Fn) -> Fn:
    """The job's own code stays around the model, whose `forward` calls the other runtime."""
    model, example = case.model, case.example or {}
    is_text = "input_ids" in example

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: Any) -> Any:
            result = self.model(**dict(zip(example, tensors, strict=True)))
            return result[0] if is_text else result

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            Positional().eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            dynamic_axes={name: {0: "batch", 1: "length"} for name in example if is_text},
            dynamo=False,
        )
        infer = load(str(path))

    def forward(**tensors: Any) -> Any:
        result = torch.from_numpy(infer({name: x.numpy() for name, x in tensors.items()}))
        return (result,) if is_text else result

    model.forward = forward
    return case.run


def onnxruntime(case: Case) -> Fn:
    runtime = importlib.import_module("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()

    def load(path: str) -> Fn:
        session = runtime.InferenceSession(path, options)
        return lambda feed: session.run(None, feed)[0]

    return _through_onnx(case, load)


def openvino(case: Case) -> Fn:
    # Without this module it reports its use to nobody.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    core = importlib.import_module("openvino").Core()
    options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}

    def load(path: str) -> Fn:
        compiled = core.compile_model(path, "CPU", options | {"ENABLE_CPU_PINNING": False})
        return lambda feed: compiled(feed)[0]

    return _through_onnx(case, load)


def _write_gguf(model: Any, path: Path) -> None:
    """Store a Llama without its vocabulary: in Q8_0 if it is quantised, and otherwise in BF16."""
    gguf, config = importlib.import_module("gguf"), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    is_quantised = hasattr(model.lm_head.weight, "qdata")
    stored = gguf.GGMLQuantizationType["Q8_0" if is_quantised else "BF16"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.dequantize() if hasattr(parameter, "qdata") else parameter.detach()
        values = values.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features, and transformers the two halves of a head.
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        target = names.get_name(name, try_suffixes=[".weight"])
        if values.ndim == 1:
            writer.add_tensor(target, values)
        else:
            writer.add_tensor(target, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(case: Case) -> Fn:
    llama = importlib.import_module("llama_cpp")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        _write_gguf(case.model, path)
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    settings = llama.llama_context_default_params()
    settings.n_ctx = 2 * PROMPT_TOKENS
    settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
    context, vocabulary = llama.llama_init_from_model(model, settings), case.model.config.vocab_size

    def logits_after(tokens: list[int]) -> Any:
        batch = (llama.llama_token * len(tokens))(*tokens)
        if status := llama.llama_decode(context, llama.llama_batch_get_one(batch, len(tokens))):
            raise RuntimeError(f"llama_decode gave {status}")
        return np.ctypeslib.as_array(llama.llama_get_logits(context), [vocabulary])

    def run(ids: Any) -> Any:
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        tokens = ids[0].tolist()
        logits = logits_after(tokens)
        if len(tokens) == PROMPT_TOKENS:
            return torch.tensor(logits)[None, None]
        tokens.append(int(logits.argmax()))
        for _ in range(NEW_TOKENS - 1):
            tokens.append(int(logits_after(tokens[-1:]).argmax()))
        return torch.tensor([tokens])

    return run


PEERS: dict[str, Fn] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "llama.cpp": llama_cpp,
    "inductor": lambda case: torch.compile(case.run),
}
