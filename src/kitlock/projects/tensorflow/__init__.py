"""TensorFlow itself: a checkout, or a release by its number."""
