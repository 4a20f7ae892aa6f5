"""Why a build failed or a binary will not load: log signatures as data, and checks of ELF files."""
