"""TensorFlow Java, whose Maven build has Bazel download and compile TensorFlow."""
