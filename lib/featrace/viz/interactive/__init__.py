"""Figures that answer the pointer, in plotly. The book's pages and the live widgets both draw them."""

from featrace.extras import require

require("explore", "An interactive figure")
