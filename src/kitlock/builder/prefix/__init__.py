"""Installing one of TensorFlow's libraries in a prefix, whether a build or a wheel has provided it."""
