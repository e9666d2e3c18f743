"""Pretrained encoders, which turn texts and images into vectors. Their libraries load only when one runs."""
