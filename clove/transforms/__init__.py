"""Function transforms. Each opens a level, wraps the arguments, runs the function and unwraps."""
