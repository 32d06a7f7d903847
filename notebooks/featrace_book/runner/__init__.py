"""Running notebooks with checked parameters, and building the book. No science here."""
