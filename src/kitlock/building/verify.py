"""Proving an op library: it loads in the target TensorFlow, and holds the GPU code that was asked for."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kitlock.building.gpu_code import gpu_code
from kitlock.building.sieve import printable
from kitlock.knowledge.op_flags import op_flags
from kitlock.model.errors import BuildError
from kitlock.model.gpu import GpuArch, spelt_out
from kitlock.model.install import TensorFlow
from kitlock.model.plan import Plan
from kitlock.model.work import OpLibrary, Proof

#: A first import from a cluster's file system can take minutes.
LOAD_TIMEOUT_SECONDS = 600


def prove_library(library: OpLibrary, plan: Plan, environ: Mapping[str, str], log: Path) -> Proof:
    if not library.path.is_file():
        raise BuildError(f"the build did not make {library.path}", log=log)
    code = gpu_code(library.path) if plan.uses_gpu else ()
    wanted = {
        GpuArch(a.major, a.minor, a.suffix, form) for a in spelt_out(library.gpu_archs) for form in ("sm", a.form)
    }
    if missing := sorted(wanted.difference(code)):
        found = ", ".join(map(str, code)) or "none"
        raise BuildError(f"{library.path.name} has no code for {', '.join(map(str, missing))}; it has {found}", log=log)

    facts = _load(library.path, plan, environ, log)
    ops: dict[str, tuple[str, ...]] = dict.fromkeys(facts["ops"], ())
    for op, device in facts["kernels"]:
        ops[op] = (*ops.get(op, ()), device)
    warnings = []
    if not ops:
        warnings.append(f"{library.path.name} loads, but registers no op and no kernel")
    elif library.gpu_archs and not any("GPU" in devices for devices in ops.values()):
        warnings.append(f"{library.path.name} has GPU code, but registers no GPU kernel")
    flags = op_flags(plan.the("tensorflow", TensorFlow))
    ours = {f"--std=c++{flags.standard}", *(f"-D{define}" for define in flags.defines)}
    if other := [flag for flag in facts["flags"] if flag.startswith(("-D", "--std")) and flag not in ours]:
        warnings.append(f"this TensorFlow asks for {' '.join(other)}; set that with 'standard' or 'defines'")
    return Proof(
        artifact=library.path,
        ops=ops,
        gpu_code=tuple(map(str, code)),
        tensorflow_version=facts["version"],
        warnings=tuple(warnings),
    )


def _load(library: Path, plan: Plan, environ: Mapping[str, str], log: Path) -> dict[str, Any]:
    python, tensorflow = plan.selected["python"], plan.selected["tensorflow"]
    script = Path(__file__).with_name("in_target_load.py").read_text(encoding="utf-8")
    try:
        # In the user's working folder, where a relative PYTHONPATH means what it meant to discovery.
        child = subprocess.run(
            [python.path, "-B", "-c", script, library],
            # Loading needs no GPU, and must not take one from a job that is running.
            env={**environ, "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONSAFEPATH": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=LOAD_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise BuildError(f"loading {library.name} did not end within {LOAD_TIMEOUT_SECONDS} s", log=log) from error
    with log.open("ab") as record:
        record.write(os.fsencode(f"$ loading {library} in {python.path}\n") + child.stdout)
    facts: dict[str, Any] = {}
    other_lines = []
    for line in child.stdout.decode(errors="replace").splitlines():
        if line.startswith("kitlock:{"):
            facts |= json.loads(line.removeprefix("kitlock:"))
        elif line.strip():
            other_lines.append(line)
    if facts.get("stage") == "done" and child.returncode == 0:
        return facts
    details = "\n".join(map(printable, facts["error"].splitlines()[:25] if "error" in facts else other_lines[-10:]))
    crash = f" (the interpreter was killed by signal {-child.returncode})" if child.returncode < 0 else ""
    if facts.get("stage", "import") == "import":
        raise BuildError(
            f"{library.name} was built, but cannot be proved: {python.path} fails to import {tensorflow.label}{crash}",
            details=details,
            log=log,
            hint="the fault is in that environment, not in the op",
        )
    raise BuildError(f"{library.name} does not load in {tensorflow.label}{crash}", details=details, log=log)
