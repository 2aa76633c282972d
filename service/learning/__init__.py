"""Features, regression, the perceptron and metrics, all on NumPy arrays."""
