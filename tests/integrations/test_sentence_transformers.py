"""`AdversarialTrainer` mixed into the trainer of sentence-transformers."""

import pytest
import torch
from integrations import trainer_oracles as oracle
from integrations.sentence_cases import create_encoder, create_texts, create_trainer
from integrations.trainer_cases import EPS, assert_same, descent
from sentence_transformers.sentence_transformer.losses import (
    CachedMultipleNegativesRankingLoss,
    CosineSimilarityLoss,
    MultipleNegativesRankingLoss,
)
from torch.nn.functional import cosine_similarity, cross_entropy, mse_loss, normalize

import lisse


def compute_ranking_loss(anchors, *candidates):
    return cross_entropy(
        20 * normalize(anchors) @ normalize(torch.cat(candidates)).T, torch.arange(len(anchors))
    )


def compute_fgm_objective(model, columns, criterion):
    """Return the clean loss plus the term. Each text moves by `EPS` times the norm of its word vectors."""
    encoder = model[0].auto_model
    batches = [model.tokenizer(texts, padding=True, return_tensors="pt") for texts in columns.values()]
    vectors = [oracle.centre(encoder, batch) * oracle.movable(batch) for batch in batches]

    def compute_loss(deltas):
        embeddings = []
        for batch, delta in zip(batches, deltas, strict=True):
            mask, hidden = oracle.movable(batch), oracle.run(encoder, dict(batch), delta).last_hidden_state
            embeddings.append((hidden * mask).sum(1) / mask.sum(1))
        return criterion(*embeddings)

    zeros = [torch.zeros_like(each, requires_grad=True) for each in vectors]
    gradients = torch.autograd.grad(clean := compute_loss(zeros), zeros, retain_graph=True)
    pairs = zip(vectors, gradients, strict=True)
    return clean + compute_loss(
        [EPS * oracle.lengths(each.detach()) * oracle.unit(ascent) for each, ascent in pairs]
    )


@pytest.mark.parametrize("names", [("anchor", "positive"), ("anchor", "positive", "negative")], ids=len)
def test_fgm_perturbs_every_column(names):
    model, columns = create_encoder(), create_texts(*names)
    expected = oracle.gradient(model, compute_fgm_objective(model, columns, compute_ranking_loss))
    loss = lisse.FGMLoss(eps=EPS, relative=True)
    assert_same(descent(create_trainer(model, columns, MultipleNegativesRankingLoss, loss)), expected, 1e-4)


def test_accumulation_with_scores_equals_the_whole_batch():
    model, columns, scores = create_encoder(), create_texts("first", "second"), torch.rand(6).double()
    objective = compute_fgm_objective(
        model, columns, lambda *pair: mse_loss(cosine_similarity(*pair), scores)
    )
    trainer = create_trainer(
        model,
        columns | {"score": scores.tolist()},
        CosineSimilarityLoss,
        lisse.FGMLoss(eps=EPS, relative=True),
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
    )
    assert_same(descent(trainer), oracle.gradient(model, objective), 1e-4)


class NamedRankingLoss(MultipleNegativesRankingLoss):
    def forward(self, features, labels):
        return {"ranking": super().forward(features, labels)}


@pytest.mark.parametrize(
    "loss",
    [lisse.FGMLoss(eps=0.5), lisse.FreeLBLoss(eps=0.5, random_start=False), lisse.AWPLoss(gamma=0.05)],
    ids=lambda loss: type(loss).__name__,
)
def test_loss_components_are_those_of_the_clean_pass(loss):
    model, columns = create_encoder(), create_texts("anchor", "positive")
    trainers = [
        create_trainer(model, columns, NamedRankingLoss, each, logging_steps=1) for each in (loss, None)
    ]
    for trainer in trainers:
        trainer.train()
    actual, expected = (trainer.state.log_history[0] for trainer in trainers)
    assert actual["ranking"] == pytest.approx(expected["ranking"], abs=2e-4)
    assert actual["adversarial_loss"] > expected["loss"]


@pytest.mark.parametrize(
    ("criterion", "loss", "message"),
    [
        (MultipleNegativesRankingLoss, lisse.VATLoss(eps=EPS), "VATLoss compares logits"),
        (CachedMultipleNegativesRankingLoss, lisse.FGMLoss(eps=EPS), "uses a gradient cache"),
    ],
)
def test_unsupported_losses_are_rejected(criterion, loss, message):
    with pytest.raises(ValueError, match=message):
        create_trainer(create_encoder(), create_texts("anchor", "positive"), criterion, loss)
