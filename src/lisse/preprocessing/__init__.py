"""Cells to features: parsers, column inference and one fitted preprocessor, for files and frames alike."""
