"""One adapter per kind of project: recognise it, say what it needs, and turn a plan into a recipe."""
