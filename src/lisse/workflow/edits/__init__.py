"""Protection of what a person types into an output."""
