"""Testing inside a training loop: the tracker and its folder."""
