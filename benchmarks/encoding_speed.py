"""Texts and images encoded per second, against sentence-transformers and a plain transformers loop.

Both sides use the same model, and are loaded and warmed first. No input repeats, and lisse's cache is off.
It needs sentence-transformers.
"""

import os
import tempfile
from functools import cache, partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.encoders import texts
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_peak_tensor_bytes, time_interleaved
from lisse.encoders import selection
from lisse.encoders.directory import find_encoder
from lisse.encoders.encoding import encode_cells

ENCODERS = {"agnews_test": selection.ENGLISH, "waimai_zh": selection.MULTILINGUAL}
TEXTS = {"agnews_test": (8, 400), "waimai_zh": (8, 800)}
IMAGE_ENCODER, IMAGE_COUNTS, IMAGE_SIZE = "facebook/dinov2-small", (8, 64), 224
PEER_BATCH_SIZE = 32  # the default of sentence-transformers


def encode_with_lisse(name, image_size, cells):
    return np.stack(encode_cells(cells, get_directory(name), image_size, "cpu").vectors)


get_directory = cache(find_encoder)


@cache
def load_text_peer(name):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(name, device="cpu")
    return lambda cells: peer.encode(list(cells), normalize_embeddings=True)


@cache
def load_image_peer():
    """At the same resolution, without the center crop, and with the same pooling."""
    path, size = get_directory(IMAGE_ENCODER).path, {"height": IMAGE_SIZE, "width": IMAGE_SIZE}
    processor = transformers.AutoImageProcessor.from_pretrained(path, size=size, do_center_crop=False)
    network = transformers.AutoModel.from_pretrained(path)

    @torch.inference_mode()
    def encode_images(paths):
        vectors = []
        for batch in batched(paths, PEER_BATCH_SIZE):
            inputs = processor([Image.open(path).convert("RGB") for path in batch], return_tensors="pt")
            tokens = network(**inputs).last_hidden_state
            vectors.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
        return torch.nn.functional.normalize(torch.cat(vectors)).numpy()

    return encode_images


def compare_encoders(cells, **encoders):
    vectors, figures = {}, {}

    def run_encoder(name):
        vectors[name] = encoders[name](cells)

    for encode in encoders.values():
        encode(cells[:2])
    functions = {name: partial(run_encoder, name) for name in encoders}
    seconds = time_interleaved(functions, round_count=6 if len(cells) < 10 else 2, warmup_count=0).median()
    for name, function in functions.items():
        figures[name] = round(len(cells) / seconds[name], 1)
        figures[f"{name} MB"] = round(measure_peak_tensor_bytes(function) / 1e6)
    return figures | {
        "ratio": round(seconds["peer"] / seconds["lisse"], 2),
        "cosine": round(float((vectors["lisse"] * vectors["peer"]).sum(1).mean()), 4),
    }


def time_texts(data_directory, data_set, count):
    cells, name = texts(data_set, data_directory).X["text"].to_numpy(object)[:count], ENCODERS[data_set]
    return compare_encoders(cells, lisse=partial(encode_with_lisse, name, None), peer=load_text_peer(name))


def time_images(data_set, count):
    """On JPEG files of 400 × 300 pixels, cropped at random from scikit-learn's two photographs."""
    photos, rng = load_sample_images().images, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        paths = np.array([str(Path(name, f"{index}.jpg")) for index in range(count)], object)
        for index, path in enumerate(paths):
            top, left = rng.integers(127), rng.integers(240)
            Image.fromarray(photos[index % 2][top : top + 300, left : left + 400]).save(path)
        encode = partial(encode_with_lisse, IMAGE_ENCODER, IMAGE_SIZE)
        return compare_encoders(paths, lisse=encode, peer=load_image_peer())


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--data", required=True, help="a directory with text/NAME.csv.gz")
    options = parser.parse_args()
    os.environ["LISSE_CACHE"] = "off"
    records = Records(options.results, "encoding_speed", __file__, device="cpu")
    for name, counts in TEXTS.items():
        for count in counts:
            records.measure(time_texts, options.data, data_set=name, count=count)
    for count in IMAGE_COUNTS:
        records.measure(time_images, data_set="photos", count=count)
    frame = records.frame().set_index("data_set")
    print_table(
        "Inputs per second, peak tensors besides the weights, and the cosine between the vectors", frame, 3
    )
