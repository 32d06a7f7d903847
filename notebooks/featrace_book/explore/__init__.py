"""The live notebook's choice among the recorded runs."""
