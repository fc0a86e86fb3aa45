"""Maximum likelihood for any family, through the hooks of `core.fittable`."""
