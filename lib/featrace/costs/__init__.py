"""What a dependence costs: a model's metric, once a feature no longer tells anything about the label."""
