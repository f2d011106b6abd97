"""What a model and a policy are, and how they are simulated and evaluated."""
