"""From a table as its lender saved it to a schema, with a reason for each column's role."""
