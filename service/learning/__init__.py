"""Features, regression, perceptron and metrics: NumPy in, NumPy out."""
