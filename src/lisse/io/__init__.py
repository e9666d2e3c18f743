"""Files to cells and back: one module per format, one registry and one atomic writer."""
