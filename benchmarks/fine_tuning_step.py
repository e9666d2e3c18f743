"""One step's gradient on all-MiniLM-L6-v2: FGM against the usual recipe, Fast VAT against smart-pytorch."""

from functools import partial
from tempfile import TemporaryDirectory

import torch
import transformers as hf

import lisse
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_peak_tensor_bytes, time_interleaved
from lisse.integrations.transformers import AdversarialTrainer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EPS, ROUNDS = 1.0, 6
SHAPES = ([4, 16], [8, 64])  # rows and tokens


def hand_written_fgm(model, batch):
    """The usual recipe: move the embedding table along its gradient, train there too, and put it back."""
    table = model.get_input_embeddings().weight
    model(**batch).loss.backward()
    backup = table.data.clone()
    table.data.add_(EPS * table.grad / table.grad.norm())
    model(**batch).loss.backward()
    table.data = backup


def smart_pytorch(model, batch):
    """As its README has it, with the default of one step."""
    from smart_pytorch import SMARTLoss, kl_loss, sym_kl_loss

    def logits(vectors):
        return model(inputs_embeds=vectors, attention_mask=batch["attention_mask"]).logits

    vectors = model.get_input_embeddings()(batch["input_ids"])
    clean = logits(vectors)
    term = SMARTLoss(eval_fn=logits, loss_fn=kl_loss, loss_last_fn=sym_kl_loss)(vectors, clean)
    (torch.nn.functional.cross_entropy(clean, batch["labels"]) + 0.02 * term).backward()


RACES = {"FGM": (lisse.FGMLoss, hand_written_fgm), "Fast VAT": (lisse.FastVATLoss, smart_pytorch)}


def race(method, shape):
    preset, rival = RACES[method]
    torch.manual_seed(0)
    model = hf.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=4).train()
    with TemporaryDirectory() as output:
        args = hf.TrainingArguments(output, logging_strategy="no")
        trainer = AdversarialTrainer(model, args, adversarial=preset(eps=0.03, relative=True))
    ids = torch.randint(model.config.vocab_size, shape, device=model.device)
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids[:, 0] % 4}
    sides = {"ours": partial(trainer.training_step, model, batch), "theirs": partial(rival, model, batch)}
    seconds = time_interleaved(sides, ROUNDS, setup=model.zero_grad)
    figures = {"against": rival.__name__, "time ratio": round((seconds.ours / seconds.theirs).median(), 3)}
    for name, side in sides.items():
        model.zero_grad()
        figures[f"{name}, ms"] = round(1000 * seconds[name].median())
        figures[f"{name}, MB"] = round(measure_peak_tensor_bytes(side) / 1e6)
    return figures


if __name__ == "__main__":
    options = create_parser(__doc__, __file__, takes_data=False).parse_args()
    records = Records(options.results, "fine_tuning_step", __file__)
    for name in RACES:
        for shape in SHAPES:
            records.measure(race, method=name, shape=shape)
    print_table("AdversarialTrainer's step against the other's", records.frame().set_index("method"), 2)
