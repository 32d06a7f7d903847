"""Models and their training: the only package that imports torch."""

from featrace.extras import require

require("torch", "Training a network")
