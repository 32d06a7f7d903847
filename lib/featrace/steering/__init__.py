"""Steering training away from features or toward them: row weights, and a penalty for PyTorch."""
