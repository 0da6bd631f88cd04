"""What solvers and evaluators know of a log: fitted models, overlap and the buffer."""
