"""The command line: one module per command, which parses, calls the library and renders."""

import gc

# Starting up makes many objects and no garbage. Set here, this also covers the imports.
gc.set_threshold(100_000)
