"""Policy classes, and the random variation of their offers."""
