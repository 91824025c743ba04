"""Checks for the authors of backends."""

from clove.testing.conformance import check_backend

__all__ = ["check_backend"]
