"""What a good engineer would write without fastndp."""
