"""The list of architectures. A library is imported only when one of its models is built."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The first is passed by position and the rest by keyword.
Inputs = dict[str, NDArray[Any]]
MakeInputs = Callable[[np.random.Generator], Inputs]

BATCH, LENGTH, VOCABULARY, IMAGE_SIZE, CLASSES = 2, 16, 256, 64, 10


class Architecture(NamedTuple):
    name: str
    framework: str
    build: Callable[[], Any]
    make_inputs: MakeInputs


def tokens(rng: np.random.Generator) -> Inputs:
    return {"input_ids": rng.integers(3, VOCABULARY, (BATCH, LENGTH))}


def padded_tokens(rng: np.random.Generator) -> Inputs:
    mask = np.arange(LENGTH) < rng.integers(LENGTH // 2, LENGTH, (BATCH, 1))
    return tokens(rng) | {"attention_mask": mask.astype(np.int64)}


def signal(*shape: int) -> MakeInputs:
    return lambda rng: {"x": rng.standard_normal((BATCH, *shape), np.float32)}


def with_decoder(source: MakeInputs) -> MakeInputs:
    return lambda rng: source(rng) | {"decoder_input_ids": rng.integers(3, VOCABULARY, (BATCH, 7))}


images = signal(3, IMAGE_SIZE, IMAGE_SIZE)


def transformers(name: str, model: str, make_inputs: MakeInputs, **config: Any) -> Architecture:
    def build() -> Any:
        model_class = getattr(importlib.import_module("transformers"), model)
        return model_class(model_class.config_class(**config))

    return Architecture(f"transformers/{name}", "torch", build, make_inputs)


def timm(name: str, **options: Any) -> Architecture:
    def build() -> Any:
        return importlib.import_module("timm").create_model(name, num_classes=CLASSES, **options)

    return Architecture(f"timm/{name}", "torch", build, images)


def torchvision(name: str, **options: Any) -> Architecture:
    def build() -> Any:
        models = importlib.import_module("torchvision.models")
        return getattr(models, name)(num_classes=CLASSES, **options)

    return Architecture(f"torchvision/{name}", "torch", build, images)


def paddle(name: str, make_inputs: MakeInputs = images, **options: Any) -> Architecture:
    def build() -> Any:
        models = importlib.import_module("paddle.vision.models")
        return getattr(models, name)(num_classes=CLASSES, **options)

    return Architecture(f"paddle.vision/{name}", "paddle", build, make_inputs)


_Config = dict[str, Any]
_WORDS: _Config = {
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_LAYERS: _Config = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_BLOCKS = _LAYERS | {"intermediate_size": 128}
_TEXT = _WORDS | _BLOCKS
_GROUPED = _TEXT | {"num_key_value_heads": 2, "head_dim": 16}
_PATCHES: _Config = {"image_size": IMAGE_SIZE, "patch_size": 16}
_SEQ2SEQ = _WORDS | {
    "d_model": 64,
    "decoder_start_token_id": 1,
    **{
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 128}.items()
    },
}

# fmt: off
ARCHITECTURES = [
    # Text encoders
    transformers("bert", "BertModel", tokens, **_TEXT),
    transformers("distilbert", "DistilBertModel", padded_tokens, **_WORDS,
                 dim=64, n_layers=2, n_heads=4, hidden_dim=128),
    transformers("albert", "AlbertForMaskedLM", tokens, **_TEXT, embedding_size=32),
    transformers("deberta_v2", "DebertaV2Model", tokens, **_TEXT, pooler_hidden_size=64,
                 relative_attention=True, pos_att_type=["p2c", "c2p"]),
    transformers("mpnet", "MPNetModel", tokens, **_TEXT),
    # Decoders
    transformers("gpt2", "GPT2LMHeadModel", tokens, **_WORDS, n_embd=64, n_layer=2, n_head=4),
    transformers("llama", "LlamaForCausalLM", tokens, **_GROUPED),
    transformers("qwen3", "Qwen3ForCausalLM", padded_tokens, **_GROUPED),
    transformers("gemma2", "Gemma2ForCausalLM", tokens, **_GROUPED, sliding_window=8),
    transformers("gpt_neox", "GPTNeoXForCausalLM", tokens, **_TEXT),
    transformers("bloom", "BloomForCausalLM", tokens, **_WORDS,
                 hidden_size=64, n_layer=2, n_head=4),
    transformers("mixtral", "MixtralForCausalLM", tokens, **_GROUPED, num_local_experts=4),
    # Encoder and decoder
    transformers("t5", "T5ForConditionalGeneration", with_decoder(tokens), vocab_size=VOCABULARY,
                 d_model=64, d_kv=16, d_ff=128, num_layers=2, num_heads=4),
    transformers("bart", "BartForConditionalGeneration", with_decoder(tokens), **_SEQ2SEQ),
    # Speech
    transformers("whisper", "WhisperModel", with_decoder(signal(20, 48)), **_SEQ2SEQ,
                 num_mel_bins=20, max_source_positions=24),
    transformers("wav2vec2", "Wav2Vec2Model", signal(800), **_BLOCKS, conv_dim=(32, 32, 32),
                 conv_stride=(5, 2, 2), conv_kernel=(10, 3, 3), num_conv_pos_embeddings=16),
    # Vision transformers and mixers
    transformers("vit", "ViTModel", images, **_BLOCKS, **_PATCHES),
    transformers("dinov2", "Dinov2Model", images, **_LAYERS, image_size=96, patch_size=16),
    transformers("segformer", "SegformerForSemanticSegmentation", images, depths=[1, 1, 1, 1],
                 hidden_sizes=[16, 32, 40, 64], decoder_hidden_size=32),
    timm("deit_tiny_distilled_patch16_224", img_size=IMAGE_SIZE, depth=2),
    timm("swin_tiny_patch4_window7_224", img_size=IMAGE_SIZE, window_size=4, embed_dim=24,
         depths=(2, 2, 2), num_heads=(2, 4, 4)),
    timm("mixer_s16_224", img_size=IMAGE_SIZE),
    timm("poolformer_s12"),
    timm("mobilevit_xxs"),
    torchvision("VisionTransformer", **_PATCHES,
                num_layers=2, num_heads=4, hidden_dim=64, mlp_dim=128),
    # Convolutional networks
    timm("convnext_atto"),
    timm("tf_efficientnet_b0"),
    timm("regnety_002"),
    timm("test_nfnet"),
    torchvision("resnet18"),
    torchvision("mobilenet_v3_small"),
    torchvision("shufflenet_v2_x0_5"),
    torchvision("DenseNet", growth_rate=12, block_config=(2, 3, 2), num_init_features=24),
    paddle("resnet18"),
    paddle("mobilenet_v3_small"),
    paddle("shufflenet_v2_x0_25"),
    paddle("squeezenet1_1"),
    paddle("LeNet", signal(1, 28, 28)),
]
# fmt: on
