"""The classifier of the fine-tuning benchmark, on a whole BERT encoder or on its top layer alone."""

import math

import torch
import transformers as hf
from torch import nn
from torch.nn.functional import normalize


def load_encoder(model_name):
    return hf.AutoModel.from_pretrained(model_name, add_pooling_layer=False).eval()


def split_encoder(encoder):
    """Remove the top layer from a `BertModel`, and return it as a `PoolingLayer`."""
    return PoolingLayer(encoder.encoder.layer.pop(-1), encoder.config.num_attention_heads)


class PoolingLayer(nn.Module):
    """A BERT layer's output for a single query, the mean of the tokens, at about the cost of one token.

    With one query per row, the key and value projections commute with the sums over the tokens.
    """

    def __init__(self, layer, head_count):
        super().__init__()
        self.layer, self.head_count = layer, head_count

    def forward(self, inputs_embeds, attention_mask):
        attention = self.layer.attention.self
        token_weights = (attention_mask / attention_mask.sum(1, keepdim=True)).to(inputs_embeds)
        mean = (token_weights[:, None] @ inputs_embeds)[:, 0]
        key_weight = attention.key.weight.unflatten(0, (self.head_count, -1))
        value_weight = attention.value.weight.unflatten(0, (self.head_count, -1))
        queries = attention.query(mean).unflatten(1, (self.head_count, -1)) / math.sqrt(key_weight.shape[1])
        # The key's bias adds the same score to every token, which the softmax ignores.
        scores = torch.einsum("rhc,hcf->rhf", queries, key_weight) @ inputs_embeds.mT
        probabilities = scores.masked_fill(attention_mask[:, None] == 0, -math.inf).softmax(-1)
        context = torch.einsum("rhf,hcf->rhc", probabilities @ inputs_embeds, value_weight)
        hidden = self.layer.attention.output(context.flatten(1) + attention.value.bias, mean)
        return self.layer.output(self.layer.intermediate(hidden), hidden)


class WholeEncoder(nn.Module):
    """The lower layers and the `PoolingLayer`, from token ids."""

    def __init__(self, encoder):
        super().__init__()
        self.pooling_layer = split_encoder(encoder)
        self.lower_layers = encoder

    def forward(self, input_ids, attention_mask):
        hidden = self.lower_layers(input_ids, attention_mask).last_hidden_state
        return self.pooling_layer(hidden, attention_mask)


class Classifier(nn.Module):
    """A linear head on centered unit embeddings. It starts as the nearest-centroid classifier.

    Args:
        embeddings: the encoder's initial output for all training rows, with labels or without.
        head_rate_factor: the head's learning rate under Adam, as a multiple of the encoder's.
    """

    def __init__(self, encoder, embeddings, labeled_indices, labels, *, logit_scale, head_rate_factor):
        super().__init__()
        self.encoder, self.weight_scale = encoder, logit_scale * head_rate_factor
        self.center = nn.Buffer(embeddings.mean(0))
        labeled = normalize(embeddings[labeled_indices] - self.center)
        centroids = torch.stack([labeled[labels == label].mean(0) for label in labels.unique()])
        self.weight = nn.Parameter(normalize(centroids - centroids.mean(0)) / head_rate_factor)

    def embed(self, **inputs):
        return normalize(self.encoder(**inputs) - self.center)

    def classify(self, embeddings):
        return embeddings @ (self.weight_scale * self.weight).T

    def forward(self, **inputs):
        return self.classify(self.embed(**inputs))
