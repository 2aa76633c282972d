"""What the command line, the API and the console can do. Each opens its transactions."""
