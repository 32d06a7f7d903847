"""The chapter that explains the method."""
