"""The processes of a running service: gunicorn, what its workers run, and the trainer."""
