"""The chapter on sentence pairs."""
