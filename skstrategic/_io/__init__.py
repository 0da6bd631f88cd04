"""The boundary: the only place that knows frames, labels and the log."""
