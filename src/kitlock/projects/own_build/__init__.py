"""Projects that are built by their own CMake, setup.py or Makefile."""
