"""The step x feature analysis.

A ``study`` is what stays fixed during a run: features, labels and options. ``predictions`` turns a step's
outputs into scores, ``analysis`` tests them, and ``layout`` is the data set behind a ``result``.
"""
