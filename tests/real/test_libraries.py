"""A prefix from the real wheel, and one from real Bazel on a stand-in for TensorFlow's tree."""

import json
import shutil
import subprocess

import pytest

from kitlock import Options, export_sdk
from kitlock.builder.prefix.lite_model import addition_model
from kitlock.builder.prefix.package_files import TEMPLATES
from tests import library_stand_ins as stand_ins
from tests.machines import put
from tests.real.test_tensorflow_builds import kitlock, tree  # noqa: F401

pytestmark = pytest.mark.real

INTERPRET = """
import sys, numpy, tensorflow as tf
model = tf.lite.Interpreter(model_content=sys.stdin.buffer.read())
model.allocate_tensors()
model.set_tensor(0, numpy.float32([2]))
model.set_tensor(1, numpy.float32([3]))
model.invoke()
print(model.get_tensor(2))
"""


def test_the_real_interpreter_runs_the_proofs_model(target):
    assert subprocess.check_output([target, "-c", INTERPRET], input=addition_model()).split()[-1] == b"[5.]"


def test_programs_run_with_the_sdk_of_the_real_wheel(target, tmp_path):
    try:
        sdk = export_sdk(tmp_path / "the sdk", Options(pins={"python": target}))
        assert list(sdk.programs) == ["c", "cc"] and not sdk.warnings
        assert (sdk.prefix / "include/tensorflow/c/eager/c_api.h").is_file()
    finally:
        shutil.rmtree(tmp_path / "the sdk", ignore_errors=True)  # pytest would keep its two gigabytes.


def test_bazel_builds_lite_and_a_program_links_to_the_prefix(tree, tmp_path):  # noqa: F811
    stand_ins.put_all(tree, {**stand_ins.LITE_HEADERS, "tensorflow/lite/c/lite.c": stand_ins.LITE})
    rule = 'made(name = "tensorflowlite_c", srcs = ["lite.c"], out = "libtensorflowlite_c.so", '
    rule += 'command = "gcc -shared -fPIC $2 -o $1")'
    put(tree / "tensorflow/lite/c/BUILD", f'load("//:rules.bzl", "made")\n{rule}')
    prefix = tmp_path.resolve() / "out"
    run = kitlock("build", tree, "--cpu", "--target", "lite", "--prefix", prefix)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["verified"][0]["programs"] == {"lite": "a C program ran a model"}

    shutil.rmtree(tree)
    (tmp_path / "model.tflite").write_bytes(addition_model())
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltensorflowlite_c"]
    header = '-DKITLOCK_HEADER="tensorflow/lite/c/c_api.h"'
    subprocess.run(["gcc", header, TEMPLATES / "proof_lite.c", *flags, "-o", tmp_path / "a"], check=True)
    assert stand_ins.output_of(tmp_path / "a") == "result 49\n"
