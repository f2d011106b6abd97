"""The feature maps that suit any model."""
