"""Recognising a TensorFlow Java source tree, and finding its native module."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from kitlock.formats.bazelrc import Line
from kitlock.knowledge.java import NativeModule, native_modules
from kitlock.util.fs import read_text
from kitlock.util.log import Logger

log = Logger(__name__)


@dataclass(frozen=True)
class JavaTree:
    """A checkout of TensorFlow Java."""

    #: Where Maven runs: the tree's root, or the folder inside it that the user named.
    directory: Path
    #: The folder of the native module, which is a Bazel workspace.
    module_dir: Path
    module: NativeModule

    @classmethod
    def find(cls, directory: Path) -> JavaTree | None:
        """Recognise the tree from its root, from the native module, or from the folder between them."""
        for module in native_modules():
            relative = Path(module.folder)
            for folder in (directory / relative, directory / relative.name, directory):
                if folder.name == relative.name and "org_tensorflow" in read_text(folder / "WORKSPACE"):
                    log.debug("%s is the native module of TensorFlow Java", folder)
                    return cls(directory, folder, module)
        return None

    @property
    def rc_files(self) -> list[Path]:
        return [self.module_dir / ".bazelrc", self.module_dir / self.module.rc_file]

    def script_options(self) -> list[Line]:
        """Return the `-m` flags that the build script gives to Bazel. It keeps disabled ones in comments."""
        script = re.sub(r"`#[^`]*`|(?m:^\s*#.*)", "", read_text(self.module_dir / "build.sh"))
        return [Line("build", (option,), "build.sh") for option in re.findall(r"--copt=-m[\w.=+-]+", script)]

    def overwrites_capabilities(self) -> bool:
        """Whether the build script sets GPU architectures of its own."""
        script = read_text(self.module_dir / "build.sh")
        return re.search(r'TF_CUDA_COMPUTE_CAPABILITIES="?[0-9]', script) is not None
