"""Tables and charts for the terminal, the console and the model card."""
