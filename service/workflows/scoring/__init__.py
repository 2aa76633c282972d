"""Making decisions, and the record of them."""
