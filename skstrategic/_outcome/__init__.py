"""Outcome models: the default regression, and its peers built on the user's effect estimator."""
