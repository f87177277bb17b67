"""A stateful, strict stand-in for Compute Engine, Cloud Storage and IAM."""

from .standin import Gce

__all__ = ["Gce"]
