"""The engine. To follow `x * y` to `x.grad`, read operation, levels, node and backward."""
