"""The model language: effects, `@model`, and the two ways to pause and fork a run."""
