"""Figures that answer the pointer, in plotly, and the live controls around them."""

from featrace.extras import require

require("explore", "An interactive figure")
