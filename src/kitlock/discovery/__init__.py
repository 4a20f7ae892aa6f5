"""Finding installs: list places, probe them, return Installs. Never chooses and never downloads."""
