"""Figures that answer the pointer, in plotly, and the live controls around them."""
