"""The training loop and its parts. It is handed an objective, and names no method."""
