"""The chapter on a planted shortcut."""
