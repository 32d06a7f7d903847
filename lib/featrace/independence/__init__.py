"""Tests of whether a feature and a model's output are independent, given the label.

``columns`` and ``strata`` bring the inputs into one form, ``chsic``, ``rcot`` and ``cmiknn`` hold a test each
under both protocols, and ``grid`` runs them for many features at once.
"""
