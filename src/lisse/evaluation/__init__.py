"""Measurements of a model and a loss. They return plain data."""
