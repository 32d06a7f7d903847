"""Results in, figures out. A plot takes axes and returns them."""
