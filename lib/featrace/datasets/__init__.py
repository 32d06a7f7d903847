"""Toy data, and loaders of the data sets that the book uses."""
