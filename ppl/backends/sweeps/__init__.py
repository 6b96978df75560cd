"""Advance many lowered runs in one call, with built-in families written out in the model."""
