"""The step x feature analysis, its result, the tracker, comparison and storage."""
