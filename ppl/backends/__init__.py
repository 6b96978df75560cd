"""Turn a composite into a plan, and run that plan in Python or as machine code."""
