"""Tiny random models with rows for them, and a way to read the gradient that a Trainer steps along."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from tempfile import gettempdir
from typing import NamedTuple

import torch
import transformers as hf
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import WhitespaceSplit
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor
from torch.nn.utils.rnn import pad_sequence

import lisse
from lisse.integrations.transformers import AdversarialTrainer

WORDS, EOS, EPS = 12, 1, 0.05


def bert(kind=hf.BertForSequenceClassification, dropout=0.0, **settings):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    noise = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    return kind(hf.BertConfig(vocab_size=WORDS, initializer_range=0.3, **sizes, **noise, **settings))


def gpt2(kind=hf.GPT2LMHeadModel):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16}
    tokens = {"pad_token_id": 0, "bos_token_id": EOS, "eos_token_id": EOS}
    noise = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    return kind(hf.GPT2Config(vocab_size=WORDS, initializer_range=0.3, **sizes, **tokens, **noise))


def llama():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    tokens = {"pad_token_id": 0, "bos_token_id": EOS, "eos_token_id": EOS}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=WORDS, initializer_range=0.3, **sizes, **tokens))


def t5():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(vocab_size=WORDS, decoder_start_token_id=0, dropout_rate=0.0, **sizes)
    return hf.T5ForConditionalGeneration(config)


def vit():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = hf.ViTConfig(image_size=8, patch_size=4, num_labels=3, initializer_range=0.3, **sizes)
    return hf.ViTForImageClassification(config)


def lora(model, target, task):
    layout = {"fan_in_fan_out": task == "CAUSAL_LM"}
    return get_peft_model(
        model, LoraConfig(r=2, target_modules=[target], init_lora_weights=False, task_type=task, **layout)
    )


def create_tokenizer():
    """Reads each number below `WORDS` as the token with that id."""
    tokenizer = Tokenizer(WordLevel({str(index): index for index in range(WORDS)}, unk_token="0"))
    tokenizer.pre_tokenizer = WhitespaceSplit()
    special = {"pad_token": "0", "bos_token": str(EOS), "eos_token": str(EOS)}
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, split_special_tokens=True, **special)


def words(length):
    return torch.randint(2, WORDS, (length,))


def text(labels):
    """Makes rows of 3 to 7 words, whose labels are `labels(ids)`."""

    def row():
        ids = words(int(torch.randint(3, 8, ())))
        given = labels(ids)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)} | (
            given if isinstance(given, dict) else {"labels": given}
        )

    return row


def picture():
    return {"pixel_values": torch.randn(3, 8, 8), "labels": torch.randint(3, ())}


classes = text(lambda ids: ids[0] % 2)
tags = text(lambda ids: torch.cat([torch.tensor([-100]), ids[1:] % 2]))
continuation = text(torch.clone)
translation = text(lambda ids: torch.cat([words(len(ids) // 2), torch.tensor([EOS])]))
answer = text(lambda ids: {"start_positions": ids[0] % 2, "end_positions": 1 + ids[1] % 2})


class Case(NamedTuple):
    build: Callable
    row: Callable
    output: str = "classes"

    def make(self, count=6, unlabeled=0):
        """A float64 model, labeled rows, and rows with no labels."""
        torch.manual_seed(0)
        model = self.build().double()
        rows = [
            {
                name: value.double() if value.is_floating_point() else value
                for name, value in self.row().items()
            }
            for _ in range(count + unlabeled)
        ]
        return model, rows[:count], [without_labels(row) for row in rows[count:]]


CASES = {
    "BERT": Case(bert, classes),
    "BERT regression": Case(lambda: bert(num_labels=1), text(lambda ids: ids[0] / 4), "number"),
    "BERT multi-label": Case(lambda: bert(num_labels=3), text(lambda ids: ids[:3] % 2.0), "flags"),
    "BERT tagger": Case(lambda: bert(hf.BertForTokenClassification), tags, "tokens"),
    "BERT answers": Case(lambda: bert(hf.BertForQuestionAnswering), answer, "span"),
    "BERT LoRA": Case(lambda: lora(bert(), "query", "SEQ_CLS"), classes),
    "GPT-2": Case(gpt2, continuation, "tokens"),
    "GPT-2 classifier": Case(lambda: gpt2(hf.GPT2ForSequenceClassification), classes),
    "GPT-2 LoRA": Case(lambda: lora(gpt2(), "c_attn", "CAUSAL_LM"), continuation, "tokens"),
    "T5": Case(t5, translation, "translation"),
    "T5 LoRA": Case(lambda: lora(t5(), "q", "SEQ_2_SEQ_LM"), translation, "translation"),
    "ViT": Case(vit, picture),
}


def without_labels(row):
    return {name: value for name, value in row.items() if not name.endswith(("labels", "positions"))}


def collate(rows):
    def join(name):
        values = [row[name] for row in rows]
        if values[0].ndim != 1:
            return torch.stack(values)
        return pad_sequence(values, batch_first=True, padding_value=-100 if name == "labels" else 0)

    return {name: join(name) for name in rows[0]}


@dataclass(frozen=True, kw_only=True, eq=False)
class Corner(lisse.Linf):
    """Sends every search to one known corner, so that a loss with a random start has an exact oracle."""

    def compute_ascent_direction(self, gradient, axes):
        return gradient.ne(0).any(-1, keepdim=True) * corner(gradient)


def corner(like):
    return 1 - 2 * (torch.arange(like.shape[-1]) % 3 == 0).to(like.dtype)


def trainer_for(model, rows, loss=None, *, kind=None, settings=hf.TrainingArguments, extras=None, **changes):
    """Takes one step of plain gradient descent at rate 1. Without a loss, it is the stock Trainer."""
    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "output_dir": gettempdir()}
    descent = {"optim": "sgd", "learning_rate": 1.0, "lr_scheduler_type": "constant", "max_grad_norm": 0.0}
    defaults = {"max_steps": 1, "per_device_train_batch_size": 6, "use_cpu": True}
    extras = {"data_collator": collate} | ({} if loss is None else {"adversarial": loss}) | (extras or {})
    kind = kind or (hf.Trainer if loss is None else AdversarialTrainer)
    model = model if isinstance(model, FSDPModule) else copy.deepcopy(model)
    trainer = kind(model, settings(**quiet | descent | defaults | changes), train_dataset=rows, **extras)
    trainer.remove_callback(hf.PrinterCallback)
    return trainer


def weights(model):
    trained = (weight.detach() for weight in model.parameters() if weight.requires_grad)
    return torch.cat(
        [(each.full_tensor() if isinstance(each, DTensor) else each).flatten() for each in trained]
    )


def descent(trainer, **arguments):
    """How far training moves the weights: after one step, the gradient."""
    before = weights(trainer.model)
    trainer.train(**arguments)
    return before - weights(trainer.model)


def assert_same(actual, expected, tolerance=1e-5):
    assert expected.norm() > 0
    assert (actual - expected).norm() <= tolerance * expected.norm()
