"""Pick-and-place skills over an abstract arm."""
