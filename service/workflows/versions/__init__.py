"""Making versions, and choosing the live one."""
