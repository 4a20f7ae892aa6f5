"""What every project that is built with Bazel shares."""

#: kitlock's folder in a workspace. Not `build`: on macOS that is the same name as the BUILD file beside it.
WORK_DIR = ".kitlock"
#: In the order in which Bazel looks for them.
WORKSPACE_FILES = ("WORKSPACE.bazel", "WORKSPACE")
