"""The syntax of a cell, on which both file layout and column types are based."""
