"""Runs in the target interpreter, from Python 2.7 up: loads one op library and reports what it added."""

import sys

# Under `-c` the working folder comes first, and its files could shadow real packages.
sys.path[:] = [entry for entry in sys.path if entry]

import collections  # noqa: E402
import importlib  # noqa: E402
import json  # noqa: E402
import traceback  # noqa: E402


def report(**facts):
    # type: (**object) -> None
    sys.stdout.write("\nkitlock:" + json.dumps(facts) + "\n")
    sys.stdout.flush()


def registered():
    # type: () -> tuple[set[str], collections.Counter[tuple[str, str]]]
    util = importlib.import_module("tensorflow.python.framework.c_api_util")
    api = getattr(util, "c_api")  # noqa: B009
    ops = importlib.import_module("tensorflow.core.framework.op_def_pb2").OpList()
    ops.ParseFromString(api.TF_GetBuffer(api.TF_GetAllOpList()))
    try:
        kernels = importlib.import_module("tensorflow.python.framework.kernels").get_all_registered_kernels().kernel
    except ImportError:  # Early 1.x releases cannot list kernels.
        kernels = []
    return {op.name for op in ops.op}, collections.Counter((each.op, each.device_type) for each in kernels)


def main(library):
    # type: (str) -> None
    report(stage="import")
    tf = importlib.import_module("tensorflow")
    ops_before, kernels_before = registered()
    report(stage="load")
    tf.load_op_library(library)
    ops_after, kernels_after = registered()
    report(
        stage="done",
        version=tf.__version__,
        flags=tf.sysconfig.get_compile_flags(),
        ops=sorted(ops_after - ops_before),
        kernels=sorted(kernels_after - kernels_before),
    )


try:
    main(sys.argv[1])
except Exception as error:
    traceback.print_exc()
    report(error="{}: {}".format(type(error).__name__, error))
    sys.exit(1)
