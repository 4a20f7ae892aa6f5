"""Version knowledge: TOML rows under `data/`, each with its source, and their loaders."""
