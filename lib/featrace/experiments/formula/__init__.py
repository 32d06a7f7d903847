"""The experiments of the accuracy formula: the book's meta-dataset, and its recorded runs."""
