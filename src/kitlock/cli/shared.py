"""The options that commands share, and the reporting of the errors that the library raises."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from kitlock.cli.verbose import verbose_option
from kitlock.model.errors import KitlockError
from kitlock.model.install import PINNABLE, title
from kitlock.model.options import Options
from kitlock.util.log import Logger

log = Logger(__name__)

Callback = Callable[..., None]

PINS = (*PINNABLE, "gpu-arch", "cpu")
PLACES = ("search", "root")
EVERYTHING = (*PINS, "cuda-compiler", "cpu-arch", *PLACES, "locked", "offline", "dry-run")
PROFILE = ("debug", "sanitize")
TARGET = ("target", "prefix")

#: A build uses these only on request, so the flag without a value is such a request.
_OPTIONAL_KINDS = ("nccl", "tensorrt", "mpi")
_OTHER_FLAGS: dict[str, dict[str, Any]] = {
    "gpu-arch": {
        "metavar": "LIST",
        "multiple": True,
        "help": "Build for these GPUs: 8.6, sm_86, compute_86, 90a, native.",
    },
    "cpu": {"is_flag": True, "help": "Build without CUDA."},
    "cuda-compiler": {
        "metavar": "nvcc|clang",
        "help": "Compile the kernels with this. clang is several times quicker.",
    },
    "cpu-arch": {"metavar": "NAME", "help": "Build for this processor: native, x86-64-v3, or any -march name."},
    "debug": {"is_flag": True, "help": "Build for a debugger, in a folder of its own."},
    "sanitize": {"metavar": "LIST", "help": "Use these sanitizers: address, undefined, or both with a comma."},
    "jobs": {"type": int, "metavar": "N", "help": "Run this many jobs at once. [default: by cores and memory]"},
    "target": {"metavar": "wheel|c|cc|lite", "help": "What to make of TensorFlow's source. [default: wheel]"},
    "prefix": {"metavar": "DIR", "help": "Install the library of --target here. [default: .kitlock/prefix]"},
    "search": {"metavar": "DIR", "multiple": True, "help": "Also look in DIR and its child folders (repeatable)."},
    "root": {"metavar": "DIR", "help": "Look at the machine unpacked at DIR instead of this one."},
    "locked": {"is_flag": True, "help": "Refuse to change kitlock.lock."},
    "offline": {"is_flag": True, "help": "Use nothing that has to be downloaded."},
    "vendor": {"metavar": "BUNDLE", "help": "Take Bazel's downloads from this bundle, or folder of files."},
    "dry-run": {"is_flag": True, "help": "Say what would be done, and write nothing."},
}

release_option = click.option(
    "--tf", "tensorflow", metavar="VERSION", help="For building this TensorFlow release, with no checkout."
)


def shared_options(*names: str) -> Callable[[Callback], Callback]:
    """Add these flags, `--json` and `-v`. The command gets `options` and `as_json`, and its errors are reported."""

    def decorate(function: Callback) -> Callback:
        callback = verbose_option(_reporting_errors(function))
        callback = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(callback)
        for name in reversed(names):
            short_forms = ["-j"] if name == "jobs" else []
            callback = click.option(*short_forms, f"--{name}", **_flag_attributes(name))(callback)
        return callback

    return decorate


def refuse_folder_with_release(directory: str | None, tensorflow: str | None) -> None:
    """Raise a usage error if both DIR and `--tf` are given."""
    if directory is not None and tensorflow is not None:
        raise click.UsageError("give DIR or --tf, not both: a checkout tells its own version")


def _flag_attributes(name: str) -> dict[str, Any]:
    if name in _OPTIONAL_KINDS:
        help_text = f"Build with {title(name)}: any that fits, or a version, a range or a path."
        return {"metavar": "[PIN]", "is_flag": False, "flag_value": "*", "help": help_text}
    if name in PINNABLE:
        return {"metavar": "PIN", "help": f"Use this {title(name)}: a version, a range or a path."}
    return _OTHER_FLAGS[name]


def _reporting_errors(function: Callback) -> Callback:
    @functools.wraps(function)
    def wrapper(**parameters: Any) -> None:
        options = _pop_options(parameters)
        try:
            function(options=options, **parameters)
        except KitlockError as error:
            from kitlock.cli.failures import report_error

            if error.__cause__:
                log.debug("the error below was caused by %r", error.__cause__)
            own_parameters = {name: value for name, value in parameters.items() if name != "as_json"}
            report_error(error, options, own_parameters, parameters["as_json"])
            sys.exit(error.exit_code)

    return wrapper


def _pop_options(parameters: dict[str, Any]) -> Options:
    """Take the shared flags out of a command's parameters."""
    pins: dict[str, str] = {}
    for kind in PINNABLE:
        pin = parameters.pop(kind, None)
        if pin is not None:
            pins[kind] = pin
    archs = parameters.pop("gpu_arch", ())
    return Options(
        pins=pins,
        gpu_arch=",".join(archs) if archs else None,
        cpu=parameters.pop("cpu", False),
        search=parameters.pop("search", ()),
        root=parameters.pop("root", None),
        locked=parameters.pop("locked", False),
        offline=parameters.pop("offline", False),
        cuda_compiler=parameters.pop("cuda_compiler", None),
        cpu_arch=parameters.pop("cpu_arch", None),
        debug=parameters.pop("debug", False),
        sanitize=parameters.pop("sanitize", None),
        jobs=parameters.pop("jobs", None),
        vendor=parameters.pop("vendor", None),
        target=parameters.pop("target", None),
        prefix=parameters.pop("prefix", None),
    )
