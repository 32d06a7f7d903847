"""Finding what a model leans on without being told: measure candidates, propose, merge and confirm."""
