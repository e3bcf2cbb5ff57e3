"""Relations and regions, from where skills leave objects."""
