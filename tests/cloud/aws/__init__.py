"""A stateful, strict stand-in for the parts of AWS that scaleout uses."""

from .cloud import Aws

__all__ = ["Aws"]
