"""The chapter on the census table."""
