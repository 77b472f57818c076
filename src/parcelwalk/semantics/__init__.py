"""Correspondence by meaning: legends, language resources, alignment and ontologies."""
