"""The folder in the cache that holds the drivers for one toolchain and one project.

    bin/        gcc, g++ and their like, and scripts that start the other chosen programs
    cuda/       the toolkit in NVIDIA's layout, with a driver as its bin/nvcc
    include/    the links through which TensorFlow's headers include NVIDIA's and Eigen's
    originals/  a link to each install that the folder stands for, by its kind
    tensorflow/ TensorFlow's library under the name without a version, which old wheels had, and its headers

Old build files look for `cuda/include/cuda.h` above nvcc, which is why the toolkit's folder has that name.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.gpus import known_architectures
from kitlock.knowledge.op_flags import cccl_standard, op_flags
from kitlock.model.install import COMPILERS, GPU_KINDS, Cuda, TensorFlow
from kitlock.model.plan import Plan
from kitlock.model.work import GeneratedFiles
from kitlock.projects.support import op_toolchain
from kitlock.projects.support.drivers import script
from kitlock.projects.support.drivers.old_cuda import old_cuda_pattern
from kitlock.projects.support.drivers.port_call import porter_command
from kitlock.projects.support.drivers.programs import other_programs
from kitlock.projects.support.drivers.script import DriverSettings
from kitlock.projects.support.symlink_farm import InstallRoot, ensure_layout
from kitlock.util.cache import plain_area_dir
from kitlock.util.hashing import digest

#: The driver's parts, in the order in which they run, and the programs that it gives to awk.
_PARTS = ("arguments.sh", "inspect.sh", "rewrite.sh")
_AWK_PROGRAMS = ("includes.awk", "split.awk")
_NVIDIAS_LAYOUT = ("bin/nvcc", "include/cuda.h", "lib64/libcudart.so|lib/libcudart.dylib", "nvvm/libdevice")
#: Matches what follows `-l` for a library that comes with the toolkit, or is used with it.
_GPU_LIBRARY = r"^(cu(da|blas|solver|rand|fft|sparse|pti|dnn)|nv(rtc|jpeg|JitLink|ToolsExt|infer)|npp|nccl)"


class DriverFolder:
    """The drivers for a plan that builds against an installed TensorFlow."""

    def __init__(self, plan: Plan, project_dir: Path, environ: Mapping[str, str], ports: bool) -> None:
        """`ports` is False to compile old sources as they are."""
        self._plan = plan
        self._project_dir = project_dir
        self._environ = environ
        self._ports = ports
        self._tensorflow = plan.require("tensorflow", TensorFlow)
        assert self._tensorflow.main_file
        #: TensorFlow's library.
        self.framework = self._tensorflow.main_file
        self._flags = op_flags(self._tensorflow)
        self._programs = other_programs(plan)
        installs = op_toolchain.fingerprint(plan, "tensorflow", "mpi", *COMPILERS, *GPU_KINDS)
        #: Changes with anything that would make the drivers compile differently.
        self.identity = digest(installs, self._driver_text(Path()), *map(script.read_template, _AWK_PROGRAMS))
        self.path = plain_area_dir("bin") / f"drivers-{self.identity}-{digest(project_dir, self._programs)}"

    @property
    def cuda_home(self) -> Path:
        return self.path / "cuda"

    @property
    def unversioned_library(self) -> Path | None:
        """The link that gives TensorFlow's library its plain name. None if TensorFlow has a file of that name."""
        name, _ = op_toolchain.shared_library_names(self._plan, "tensorflow_framework")
        return None if self.framework.with_name(name).exists() else self.path / "tensorflow" / name

    def compiler(self, language: str) -> Path:
        """Return the driver for `c` or `c++`. It has the real compiler's usual name, by which some builds go."""
        names = ("gcc", "g++") if "gcc" in self._plan.selected else ("clang", "clang++")
        return self.path / "bin" / names[language == "c++"]

    def generated_files(self, companions: Sequence[Path]) -> GeneratedFiles:
        """`companions` are the sources that need TensorFlow's ABI without including it."""
        files = {name: script.read_template(name) for name in _AWK_PROGRAMS}
        files["driver.sh"] = self._driver_text(self.path)
        files["companions"] = "".join(f"{path}\n" for path in companions)
        files |= {f"bin/{name}": text for name, text in self._programs.items()}
        for tool, names in self._driver_names().items():
            files |= dict.fromkeys(names, self._launcher(tool))

        links = {f"include/{name}": target for name, target in op_toolchain.header_links(self._plan).items()}
        for kind, install in self._plan.selected.items():
            if kind in (*COMPILERS, "cuda"):
                links[f"originals/{kind}"] = install.path
        if library := self.unversioned_library:
            assert self._tensorflow.include_dir
            links[f"tensorflow/{library.name}"] = self.framework
            links["tensorflow/include"] = self._tensorflow.include_dir
        toolkit = GeneratedFiles()
        if self._plan.uses_gpu:
            toolkit = self._toolkit.layout
            links |= self._toolkit_links()
        own = GeneratedFiles(
            files={self.path / name: text for name, text in files.items()},
            links={self.path / name: target for name, target in links.items()},
        )
        return GeneratedFiles.joined([toolkit, own])

    def _driver_names(self) -> dict[str, list[str]]:
        names = {
            "cc": ["bin/gcc", "bin/cc", f"bin/{self.compiler('c').name}"],
            "cxx": ["bin/g++", "bin/c++", f"bin/{self.compiler('c++').name}"],
        }
        return names | ({"nvcc": ["cuda/bin/nvcc"]} if self._plan.uses_gpu else {})

    def _launcher(self, tool: str) -> str:
        # With -p, Bash skips BASH_ENV, which a module system sets to a slow script.
        bash = shutil.which("bash", path=os.defpath) or shutil.which("bash", path=self._environ.get("PATH")) or "bash"
        project, driver = shlex.quote(str(self._project_dir)), shlex.quote(str(self.path / "driver.sh"))
        return f"#!{bash} -p\ntool={tool} project={project}\n. {driver}\n"

    @cached_property
    def _toolkit(self) -> InstallRoot:
        """The toolkit itself if it has NVIDIA's layout, and otherwise a farm that nvcc takes for its own folder."""
        return ensure_layout(self._plan.selected["cuda"], _NVIDIAS_LAYOUT, hermetic=True)

    def _toolkit_links(self) -> dict[str, Path]:
        root, layout = self._toolkit
        if layout.links:
            entries = [path.relative_to(root) for path in (*layout.links, *layout.files)]
        else:
            entries = [path.relative_to(root) for path in (*root.iterdir(), *root.glob("bin/*"))]
        # Everything is linked whole, apart from `bin`, whose nvcc is the driver.
        names = {"/".join(entry.parts[: 2 if entry.parts[0] == "bin" else 1]) for entry in entries}
        links = {f"cuda/{name}": root / name for name in sorted(names - {"bin", "bin/nvcc"})}
        return {"cuda/lib64": root / "lib", **links}

    def _driver_text(self, home: Path) -> str:
        settings = {**script.common_settings(self._plan, self._flags), "home": str(home)}
        settings |= self._tensorflow_settings(home) | self._cuda_settings(home)
        return "\n".join([script.driver_prologue(settings, self._environ), *map(script.read_template, _PARTS)])

    def _tensorflow_settings(self, home: Path) -> DriverSettings:
        plan = self._plan
        framework = self.framework
        includes = ["-isystem", str(home / "include"), "-isystem", str(self._tensorflow.include_dir)]
        cc_library = framework.with_name(framework.name.replace("_framework", "_cc"))
        return {
            "abi_flag": (*self._flags.stdlib_flags, f"-D_GLIBCXX_USE_CXX11_ABI={self._flags.cxx11_abi}")[0],
            "tensorflow_include": str(self._tensorflow.include_dir),
            "includes": includes + script.dependency_include_flags(plan),
            "framework": str(framework),
            "framework_flag": op_toolchain.framework_link_flag(framework),
            "cc_library": op_toolchain.framework_link_flag(cc_library) if cc_library.exists() else "",
            "link_flags": script.runtime_link_flags(plan),
            "nvcc_host_link_flags": [] if plan.host.os == "macos" else op_toolchain.standard_library_arguments(plan),
            "porter": porter_command(plan) if self._ports else [],
        }

    def _cuda_settings(self, home: Path) -> DriverSettings:
        plan = self._plan
        if not plan.uses_gpu:
            return {"old_cuda": "", "cccl_standard": ""}
        cuda = plan.require("cuda", Cuda)
        return {
            "nvcc": str(self._toolkit.root / "bin/nvcc"),
            "cuda_home": str(home / "cuda"),
            "old_cuda": old_cuda_pattern(cuda) if self._ports else "",
            "cccl_standard": str(cccl_standard(cuda) or ""),
            "known_archs": " ".join(arch.number for arch in known_architectures(cuda)),
            "arch_names": " ".join(f"sm_{arch.number}" for arch in plan.gpu_archs),
            "first_arch": f"sm_{plan.gpu_archs[0].number}" if plan.gpu_archs else "",
            "gpu_library": _GPU_LIBRARY,
            "gpu_link_flags": script.gpu_library_flags(plan),
            "has_static_runtime": "1" if op_toolchain.cuda_library(plan, "cudart_static") else "",
        }
