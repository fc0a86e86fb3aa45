"""From a model and data to a maximum, with its status and its derivative."""
