"""The data, the task, the models' interfaces and the value formula."""
