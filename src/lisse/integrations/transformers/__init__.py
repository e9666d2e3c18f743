"""Adversarial training with Hugging Face's Trainer."""

from importlib.util import find_spec

if missing := [name for name in ("transformers", "accelerate") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"AdversarialTrainer needs {' and '.join(missing)}. In your clone of lisse, run: "
        "pip install '.[transformers]'",
        name=missing[0],
    )

from lisse.integrations.transformers.trainer import AdversarialTrainer, Seq2SeqAdversarialTrainer

__all__ = ["AdversarialTrainer", "Seq2SeqAdversarialTrainer"]
