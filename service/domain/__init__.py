"""Schemas, versions, policy and decisions. No web framework and no database."""
