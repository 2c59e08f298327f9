"""A small Django project for `tacit postgres`."""
