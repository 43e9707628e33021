"""Adapting from a few examples: classical learners, and what embeddings answer."""
