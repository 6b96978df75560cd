"""One module for each system. A function takes a workload's sizes and returns its timed calls."""
