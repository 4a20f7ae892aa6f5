"""The result of `configure`, `build` and `run`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

from kitlock.cli import json_output
from kitlock.model.gpu import with_explicit_forms
from kitlock.model.install import module_load
from kitlock.model.work import Result
from kitlock.report.text import columns, echo


def as_document(result: Result, dry_run: bool) -> json_output.Document:
    plan = result.plan
    return {
        "project": result.project,
        "directory": result.directory,
        "dry_run": dry_run,
        "device": "gpu" if plan.uses_gpu else "cpu",
        "selected": json_output.of_selected(plan),
        "gpu_archs": with_explicit_forms(plan.gpu_archs),
        "cuda_compiler": plan.cuda_compiler if plan.uses_gpu and result.project == "op" else None,
        "cpu_arch": plan.cpu_arch,
        "module_load": module_load(plan.selected.values()),
        "reasons": dict(plan.reasons),
        "warnings": [json_output.of_finding(finding) for finding in plan.warnings],
        "notes": plan.notes,
        "files": result.files,
        "artifacts": result.artifacts,
        "commands": result.commands,
        "verified": [vars(verification) for verification in result.proofs],
        "log": result.log,
        "changes": [vars(change) for change in result.changes],
    }


def show_files(result: Result, dry_run: bool) -> None:
    for file in result.files:
        echo(f"{'would write' if dry_run else 'configured'} {file}")


def show_build(result: Result, dry_run: bool) -> None:
    if dry_run:
        show_files(result, dry_run)
        for command in result.commands:
            echo(f"would run {shlex.join(command)}")
        for artifact in result.artifacts:
            echo(f"would build {artifact}")
    elif not result.artifacts:
        echo("the build succeeded; it made nothing that kitlock verifies")
    elif not result.proofs:
        for artifact in result.artifacts:
            echo(f"built {artifact}")
    show_verifications(result)


def show_verifications(result: Result, err: bool = False) -> None:
    for verification in result.proofs:
        if verification.programs is not None:
            show_prefix(verification.artifact, verification.tensorflow_version, verification.programs, err)
            continue
        echo(f"built {verification.artifact}", err=err)
        rows = [("loads in", f"TensorFlow {verification.tensorflow_version}")]
        if not verification.was_loaded:
            rows = [("not loaded", f"this processor cannot run {result.plan.cpu_arch}")]
        rows += [(f"op {op}", f"kernels: {', '.join(devices) or 'none'}") for op, devices in verification.ops.items()]
        if verification.gpu_code:
            rows.append(("GPU code", ", ".join(verification.gpu_code)))
        echo(columns(rows), err=err)


def show_prefix(prefix: Path, version: str, programs: Mapping[str, str], err: bool = False) -> None:
    """Show what has run against a prefix, and how build tools find it."""
    from kitlock.builder.prefix.layout import PACKAGE_NAMES  # A build of an op has no need of them.
    from kitlock.builder.prefix.package_files import PKG_CONFIG_DIR

    echo(f"installed TensorFlow {version} in {prefix}", err=err)
    rows = [(f"TensorFlow::{target}", outcome) for target, outcome in programs.items()]
    rows.append(("CMake", f"-DCMAKE_PREFIX_PATH={shlex.quote(str(prefix))}"))
    search_path = f"PKG_CONFIG_PATH={shlex.quote(str(prefix / PKG_CONFIG_DIR))}"
    for target, name in PACKAGE_NAMES.items():
        if target in programs:
            rows.append(("pkg-config", f"{search_path} pkg-config --cflags --libs {name}"))
    if not programs:
        rows.append(("pkg-config", search_path))
    echo(columns(rows), err=err)
