"""Compiler drivers: scripts that stand in for the compilers, and give a build's own commands what TensorFlow needs."""
