"""`evaluate`: accuracy under attack."""
