"""Policy evaluation: each learner turns transitions into weights."""
