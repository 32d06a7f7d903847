"""The chapter on searching for shortcuts."""
