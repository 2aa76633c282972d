"""The processes of a running service: gunicorn, its workers and the trainer."""
