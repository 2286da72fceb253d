"""Many jobs at once, resumably, in this process or on an executor."""
