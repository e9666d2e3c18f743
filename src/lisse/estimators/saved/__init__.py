"""Saved models: one safetensors file, whose header describes the arrays in JSON. Nothing is pickled."""
