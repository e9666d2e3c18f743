"""The annotations file: the rows that lisse asked for, and the labels that a person gave them."""
