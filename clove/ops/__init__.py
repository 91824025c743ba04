"""Operations by family, each beside its derivative.

The functions here take raw arrays or tensors, and return the same. `functions` has the versions
that users call, which take any data and always return tensors.
"""
