"""Each objective written by hand on one whole batch, through `inputs_embeds`. Nothing here uses lisse."""

import copy

import torch
from integrations.trainer_cases import EOS, EPS, collate, corner, without_labels
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from torch.nn.functional import normalize
from transformers import GPT2ForSequenceClassification


def gradient(model, loss):
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    parts = torch.autograd.grad(loss, trained, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def centre(model, batch):
    return (
        batch["pixel_values"] if "pixel_values" in batch else model.get_input_embeddings()(batch["input_ids"])
    )


def movable(batch):
    return batch["attention_mask"][..., None] if "attention_mask" in batch else 1


def run(model, batch, r=0):
    if "pixel_values" in batch:
        return model(**batch | {"pixel_values": batch["pixel_values"] + r})
    if isinstance(model, GPT2ForSequenceClassification):  # it finds each row's end by the ids
        with model.transformer.wte.register_forward_hook(lambda table, ids, vectors: vectors + r):
            return model(**batch)
    return model(**batch | {"input_ids": None, "inputs_embeds": centre(model, batch) + r})


def unit(vectors):
    return normalize(vectors.flatten(1)).view_as(vectors)


def lengths(vectors):
    return torch.linalg.vector_norm(vectors, dim=tuple(range(1, vectors.ndim)), keepdim=True)


def uphill(model, batch, loss_of, r=0):
    r = (torch.zeros_like(centre(model, batch)) + r).requires_grad_()
    return unit(torch.autograd.grad(loss_of(run(model, batch, r)), r)[0] * movable(batch))


def own_loss(outputs):
    return outputs.loss


def fgm(model, rows, eps=EPS, loss_of=own_loss, relative=False):
    """The clean loss and the term."""
    batch = collate(rows)
    size = lengths(centre(model, batch).detach() * movable(batch)) if relative else 1
    return loss_of(run(model, batch)), loss_of(run(model, batch, eps * size * uphill(model, batch, loss_of)))


def ascent(model, rows, moves, step_size):
    """The label's loss at each point of an L2 ascent from 0."""
    batch, points = collate(rows), [0]
    for _ in range(moves):
        r = points[-1] + step_size * uphill(model, batch, own_loss, points[-1])
        points.append(r * (EPS / lengths(r)).clamp_max(1))
    return [run(model, batch, r).loss for r in points]


def greedy(model, row, most):
    """A translation, one token at a time."""
    ids = [0]
    while len(ids) <= most and ids[-1] != EOS:
        logits = model(input_ids=row["input_ids"][None], decoder_input_ids=torch.tensor([ids])).logits
        ids.append(int(logits[0, -1].argmax()))
    return torch.tensor(ids[1:])


def distribution(outputs, output, detach=False):
    logits = torch.stack([outputs.start_logits, outputs.end_logits]) if output == "span" else outputs.logits
    logits = logits.detach() if detach else logits
    if output == "number":
        return Normal(logits, 1)
    return Bernoulli(logits=logits) if output == "flags" else Categorical(logits=logits)


def smoothness(model, rows, unlabeled, output, symmetric=False):
    """The mean divergence at a corner. Each row runs by itself, so there is no padding to get wrong."""
    if output == "translation":
        most = max(len(row["labels"]) for row in rows)
        rows = [*rows, *(row | {"labels": greedy(model, row, most)} for row in unlabeled)]
    else:
        rows = [*map(without_labels, rows), *unlabeled]
    divergences = []
    for batch in (collate([row]) for row in rows):
        clean = distribution(run(model, batch), output, detach=not symmetric)
        moved = distribution(run(model, batch, EPS * corner(centre(model, batch)) * movable(batch)), output)
        divergences.append(kl_divergence(clean, moved) + (kl_divergence(moved, clean) if symmetric else 0))
    return torch.cat([each.flatten() for each in divergences]).mean()


def fast_vat(model, rows, eps):
    """For two classes, where the rival is known. eps is relative."""
    batch = collate([without_labels(row) for row in rows])
    clean = run(model, batch).logits.detach()
    sign = (clean[:, 0] - clean[:, 1]).sign()
    direction = uphill(model, batch, lambda out: (sign * (out.logits[:, 1] - out.logits[:, 0])).sum())
    r = eps * lengths(centre(model, batch).detach() * movable(batch)) * direction
    return kl_divergence(Categorical(logits=clean), Categorical(logits=run(model, batch, r).logits)).mean()


def compute_awp_gradient(model, compute_objective, gamma):
    """Return the gradient of `compute_objective(model)` at the adversarial weights, on a copy."""
    model = copy.deepcopy(model)
    matrices = [weight for weight in model.parameters() if weight.requires_grad and weight.ndim > 1]
    gradients = torch.autograd.grad(compute_objective(model), matrices, materialize_grads=True)
    with torch.no_grad():
        for weight, ascent in zip(matrices, gradients, strict=True):
            weight += gamma * weight.norm() * ascent / ascent.norm().clamp_min(1e-300)
    return gradient(model, compute_objective(model))
