"""The losses inside other libraries' training loops."""
