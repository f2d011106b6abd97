"""Learners, exploration rules, baselines and rollout."""
