"""What an examiner asks for: monitoring, comparison, the audit log and erasure."""
