"""Tiny random encoders, and texts and images of two classes that even they separate."""

import random

import numpy as np
import torch
from PIL import Image

TOPICS = [["goal", "team", "match", "coach", "score"], ["bank", "rate", "stock", "price", "trade"]]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *TOPICS[0], *TOPICS[1], *"好吃快香难慢冷咸", "the"]


def make_sentences(count, seed=0):
    """All distinct; the topics alternate."""
    rng = random.Random(seed)
    return [f"the {' '.join(rng.choices(TOPICS[i % 2], k=rng.randint(5, 9)))} {i}" for i in range(count)]


def make_image(class_index, seed, size=16):
    """Reddish or bluish noise."""
    pixels = np.random.default_rng(seed).integers(60, size=(size, size, 3), dtype=np.uint8)
    pixels[..., 2 * class_index] += 180
    return Image.fromarray(pixels)


def save_text_encoder(directory, seed=0, hidden_size=32):
    import transformers

    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=hidden_size,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=hidden_size,
        max_position_embeddings=64,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        transformers.BertModel(config).save_pretrained(directory)
    transformers.BertTokenizer({word: i for i, word in enumerate(WORDS)}).save_pretrained(directory)
    return directory


def save_image_encoder(directory, family="Dinov2", image_size=32):
    import transformers

    config = getattr(transformers, f"{family}Config")(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=image_size, patch_size=8
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        getattr(transformers, f"{family}ForImageClassification")(config).save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text(
        '{"size": {"height": 32, "width": 32}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}'
    )
    return directory
