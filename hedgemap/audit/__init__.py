"""The review loop: samples, estimates, corrections and the report."""
