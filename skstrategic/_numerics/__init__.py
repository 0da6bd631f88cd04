"""Numerical tools that know nothing of policies."""
