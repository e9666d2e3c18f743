"""The five pieces: sites, balls, heads, searches and the engine that joins them."""
