"""Estimating a linear classifier's accuracy from embeddings, and embedding images with a backbone."""
