"""Adapters to other packages. Each is imported only where its package is used."""
