"""The `kitlock scan` command."""

from __future__ import annotations

import click

from kitlock.api.scan import scan
from kitlock.cli.quick_scan import emit_inventory
from kitlock.cli.shared import PLACES, shared_options
from kitlock.model.install import LIBCXX, PINNABLE, Host, Install, Library, TensorFlow
from kitlock.model.options import Options
from kitlock.report.text import columns, echo
from kitlock.util.fs import readable_working_folder
from kitlock.util.text import format_size


@click.command("scan")
@shared_options(*PLACES, *PINNABLE, "offline")
def command(options: Options, as_json: bool) -> None:
    """List the compilers, toolkits, Pythons and other tools that are installed.

    Each is shown with how it was found, and with what is wrong with it. A pin that is a path
    adds that place to the scan.

    \b
    Examples:
      kitlock scan
      kitlock scan --search /data/toolchains --json
      kitlock scan --root /mnt/image
    """
    if as_json:
        emit_inventory(options)
        return
    inventory = scan(options, readable_working_folder())
    echo(_describe_host(inventory.host) + "\n")
    rows = [(install.label, str(install.path), ", ".join(install.found_by)) for install in inventory.installs]
    for install, line in zip(inventory.installs, columns(rows, "").split("\n"), strict=False):
        echo(line)
        if details := _details(install):
            echo(f"    {details}")
        if install.problems:
            state = "partial" if install.usable else "broken"
            if install.usable and install.kind == "tensorflow":  # Nothing is missing from it, but it will not run here.
                state = "warning"
            echo(f"    {state}: {'; '.join(problem.message for problem in install.problems)}")
    if not rows:
        echo("nothing was found")


def _describe_host(host: Host) -> str:
    facts = [f"{host.distribution or host.os} {host.os_version or ''}".strip(), host.machine]
    if host.cpu_level:
        # TensorFlow's wheels need AVX, which some processors of level 2 have and others lack.
        has_avx = "avx" in (host.cpu_features or ())
        avx = "" if "avx2" in (host.cpu_features or ()) else f" {'with' if has_avx else 'without'} AVX"
        facts[-1] += f" (level {host.cpu_level}{avx})"
    if host.glibc:
        facts.append(f"glibc {host.glibc}")
    if host.cores:
        facts.append(f"{host.cores} usable cores")
    if host.memory_bytes:
        facts.append(format_size(host.memory_bytes))
    if host.driver:
        facts.append(f"driver {host.driver}")
    for gpu in host.gpus:
        facts.append(f"{gpu.name} ({gpu.arch or 'unknown architecture'})")
    for gpu in host.hidden_gpus:
        facts.append(f"{gpu.name} (hidden by CUDA_VISIBLE_DEVICES)")
    if not host.gpus and not host.hidden_gpus:
        facts.append("no GPU seen")
    return ", ".join(fact for fact in facts if fact)


def _details(install: Install) -> str:
    facts = []
    if isinstance(install, Library):
        if install.vendor:
            facts.append(install.vendor)
        if install.built_for_cuda:
            facts.append(f"built for CUDA {install.built_for_cuda}")
    elif isinstance(install, TensorFlow):
        if install.cuda_version:
            facts.append(f"CUDA {install.cuda_version}")
        if install.cudnn_version:
            facts.append(f"cuDNN {install.cudnn_version}")
        if install.is_cuda_build is False:
            facts.append("CPU only")
        if LIBCXX in install.traits:
            facts.append("libc++")
        elif install.cxx11_abi is not None:
            facts.append(f"C++11 ABI {install.cxx11_abi}")
        if install.main_file:
            facts.append(install.main_file.name)
    return ", ".join(facts)
