"""From an applicant to a decision: models, policy, lines, reasons and explanations."""
