"""Which statistics of embeddings explain a linear classifier's accuracy (Chamand and Risser-Maroix)."""
