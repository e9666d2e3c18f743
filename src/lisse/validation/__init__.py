"""How far to trust a model, judged by labels that it did not train on."""
