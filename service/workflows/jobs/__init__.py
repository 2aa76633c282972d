"""Long work, queued for a trainer."""
