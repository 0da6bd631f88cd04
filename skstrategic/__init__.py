"""Learn whom to treat when people respond to the policy."""

__version__ = "0.1.0"
