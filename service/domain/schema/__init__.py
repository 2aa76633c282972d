"""What an applicant consists of: fields, features, and the checks on both."""
