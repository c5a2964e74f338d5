"""Homology, strata, allocation, locks and audits."""
