"""Tests of whether a feature and a model's output are independent, given the label.

``chsic``, ``rcot`` and ``cmiknn`` hold a test each, ``registry`` names them, and ``grid`` runs them for
many features at once. The other modules hold what they share.
"""
