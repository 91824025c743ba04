"""Operations that users define, by subclassing `Function`."""
