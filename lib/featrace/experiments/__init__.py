"""The costly steps of the book's experiments, as recorded runs."""
