"""Models of what treatment does, and the adapter for EconML. Nothing here is public."""
