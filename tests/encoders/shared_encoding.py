"""Run by torchrun: each process saves its vectors, and the texts that reached its network."""

import os
import sys

import numpy as np
import torch.distributed as dist
from tiny_encoders import make_sentences

from lisse.encoders.directory import find_encoder
from lisse.encoders.encoding import encode_cells
from lisse.encoders.text_encoder import TextEncoder

TEXTS = np.array(make_sentences(40), object)

if __name__ == "__main__":
    os.environ["LISSE_CACHE"] = "off"
    dist.init_process_group("gloo")
    rank, directory = dist.get_rank(), find_encoder(sys.argv[1])
    encoded_texts, encode_batches = [], TextEncoder.encode_batches

    def record_batches(self, texts):
        if not encoded_texts:
            dist.barrier()  # so that neither claims every shard before the other starts
        encoded_texts.extend(texts)
        return encode_batches(self, texts)

    def encode_texts(texts):
        return np.stack(encode_cells(texts, directory, None, "cpu").vectors)

    TextEncoder.encode_batches = record_batches
    results = {"vectors": encode_texts(TEXTS), "encoded_texts": list(encoded_texts)}
    dist.barrier()
    results["repeated"] = encode_texts(TEXTS)
    results["own"] = encode_texts(TEXTS[rank::2])
    if rank == 1:
        results["alone"] = encode_texts(TEXTS[:5])
    np.savez(f"{rank}.npz", **results)
    dist.barrier()
    dist.destroy_process_group()
