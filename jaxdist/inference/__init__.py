"""From a maximum to its uncertainty."""
