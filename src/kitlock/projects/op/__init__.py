"""A folder of op sources, built with Ninja."""
