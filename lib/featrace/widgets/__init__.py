"""Live controls around the figures of ``viz.interactive``. They need a running kernel."""

from featrace.extras import require

require("explore", "A live widget")
