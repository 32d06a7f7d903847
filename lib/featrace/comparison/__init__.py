"""Whether two runs, or two sets of runs, differ: :func:`featrace.compare`."""
