"""The lender's schema: fields, features, and the validation of applicants."""
