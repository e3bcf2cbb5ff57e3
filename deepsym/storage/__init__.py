"""The model directory and its formats."""
