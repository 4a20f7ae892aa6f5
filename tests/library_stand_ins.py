"""Small real libraries with the parts of TensorFlow's C, C++ and Lite APIs that kitlock's programs call."""

import os
import shlex
import subprocess

from tests import machines
from tests.machines import put

C_HEADERS = {
    "tensorflow/c/c_api.h": """
#include <stddef.h>
#include "xla/tsl/c/status.h"
typedef struct { void* oper; int index; } TF_Output;
typedef void TF_Status, TF_Graph, TF_Tensor, TF_Session, TF_OperationDescription;
void *TF_NewStatus(), *TF_NewGraph(), *TF_AllocateTensor(int, void*, int, size_t), *TF_TensorData(void*);
void *TF_NewOperation(void*, const char*, const char*), *TF_FinishOperation(void*, void*), *TF_NewSessionOptions();
void *TF_NewSession(void*, void*, void*), TF_DeleteSession(void*, void*), TF_AddInput(void*, TF_Output);
void TF_SetAttrType(void*, const char*, int), TF_SetAttrTensor(void*, const char*, void*, void*);
void TF_SessionRun(void*, void*, void*, void*, int, TF_Output*, void**, int, void*, int, void*, void*);
int TF_GetCode(void*);
char* TF_Message(void*);
""",
    "xla/tsl/c/status.h": "enum { TF_OK, TF_FLOAT };\n",
}
CXX_HEADERS = {
    "tensorflow/core/framework/graph.pb.h": "#include <proto.h>\n",
    "tensorflow/core/framework/tensor.h": "",
    "tensorflow/core/public/session.h": "",
    # Where 2.19's wheel keeps a dependency, so that it is found only with the further include folders.
    "external/highwayhash/proto.h": """
#if __cplusplus < 201703L || EIGEN_MAX_ALIGN_BYTES != 64
#error wrong flags
#endif
#include <initializer_list>
#include <string>
extern "C" float kernel(float);
namespace tensorflow {
enum { DT_FLOAT };
struct OpDefBuilder { static bool Input(std::string); };
struct Status { bool good; bool ok() const { return good; } std::string ToString() const { return "no kernels"; } };
struct NodeDef {
  void set_name(const char*) {} void set_op(const char*) {} void add_input(const char*) {} void set_type(int) {}
  NodeDef* mutable_attr() { return this; } NodeDef* add_node() { return this; }
  NodeDef& operator[](const char*) { return *this; }
};
using GraphDef = NodeDef;
struct TensorShape { TensorShape(std::initializer_list<int>) {} };
struct Tensor {
  Tensor(int, TensorShape) {}
  float value; float& operator()(int) { return value; } template <class> Tensor& flat() { return *this; }
};
struct Feed { const char* name; Tensor tensor; };
struct SessionOptions {};
struct Session {
  Status Create(GraphDef) { return {OpDefBuilder::Input("")}; } Status Close() { return {true}; }
  template <class Out> Status Run(std::initializer_list<Feed> in, const char* const (&)[1], int, Out* out) {
    out->push_back(in.begin()->tensor); out->back().value = kernel(out->back().value); return {true};
  }
};
inline Status NewSession(SessionOptions, Session** out) { *out = new Session; return {true}; }
}
""",
}
#: As in the real one, a C++ program takes all its symbols from here, and the kernels register themselves when loaded.
FRAMEWORK = """
float (*registered)(float);
float kernel(float x) { return registered(x); }
int input(void) __asm__("_ZN10tensorflow12OpDefBuilder5InputE%s");
int input(void) { return registered != 0; }
int TF_GetCode() { return 0; }
"""
STRING_TYPES = {0: "Ss", 1: "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"}
_DOING_NOTHING = (
    "NewStatus NewGraph NewOperation FinishOperation NewSessionOptions NewSession DeleteSession AddInput SetAttrType "
    "SetAttrTensor Message"
)
KERNELS = "".join(f"void* TF_{name}() {{ return 0; }}\n" for name in _DOING_NOTHING.split())
KERNELS += """
extern float (*registered)(float);
static float value;
static float square(float x) { return %s; }
__attribute__((constructor)) static void start(void) { registered = square; }
void* TF_AllocateTensor() { return &value; }
void* TF_TensorData(void* tensor) { return tensor; }
void TF_SessionRun(void* a, void* b, void* c, void* d, int e, void* f, void** out) {
  value = square(value);
  *out = &value;
}
"""
LITE_HEADERS = {
    "tensorflow/lite/c/c_api.h": '#include "tensorflow/lite/core/c/c_api.h"\n// #include "tensorflow/lite/private.h"\n',
    "tensorflow/lite/core/c/c_api.h": """
#include "types.h"
void *TfLiteModelCreateFromFile(const char*), *TfLiteInterpreterCreate(void*, void*), TfLiteInterpreterDelete(void*);
void *TfLiteInterpreterGetInputTensor(void*, int), *TfLiteInterpreterGetOutputTensor(void*, int);
int TfLiteInterpreterAllocateTensors(void*), TfLiteInterpreterInvoke(void*);
int TfLiteTensorCopyFromBuffer(void*, const void*, long), TfLiteTensorCopyToBuffer(void*, void*, long);
""",
    "tensorflow/lite/core/c/types.h": "typedef void TfLiteModel, TfLiteInterpreter;\nenum { kTfLiteOk };\n",
    "tensorflow/lite/builtin_ops.h": "",
    "tensorflow/lite/private.h": "",
    "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h": "",
}
LITE = """
#include <stdio.h>
static float tensors[3];
void* TfLiteModelCreateFromFile(const char* path) { return fopen(path, "rb"); }
void* TfLiteInterpreterCreate() { return tensors; }
void TfLiteInterpreterDelete() {}
int TfLiteInterpreterAllocateTensors() { return 0; }
void* TfLiteInterpreterGetInputTensor(float* all, int index) { return all + index; }
void* TfLiteInterpreterGetOutputTensor() { return tensors + 2; }
int TfLiteInterpreterInvoke() { tensors[2] = tensors[0] + tensors[1]; return 0; }
int TfLiteTensorCopyFromBuffer(float* to, float* from) { *to = *from; return 0; }
int TfLiteTensorCopyToBuffer(float* from, float* to) { *to = *from; return 0; }
"""


def library(path, source, *needs, run_path="$ORIGIN/"):
    """Compile a shared library that needs these others."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-Wl,-soname,{path.name}", f"-Wl,-rpath,{run_path}", "-Wl,--no-as-needed"]
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, *needs, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def put_all(folder, files):
    for name, text in files.items():
        put(folder / name, text)


def tensorflow_libraries(folder, main="libtensorflow_cc.so.2", *, abi=1, square="x * x", needs=(), run_path="$ORIGIN/"):
    framework = library(folder / "libtensorflow_framework.so.2", FRAMEWORK % STRING_TYPES[abi])
    return library(folder / main, KERNELS % square, framework, *needs, run_path=run_path)


def environment(prefix, version="2.19.1", cuda=None, **libraries):
    """Make a Python whose TensorFlow has the C and C++ libraries. Return it, and the package's folder."""
    python = machines.python(prefix)
    package = machines.tensorflow(machines.site_packages(prefix), version, cuda=cuda)
    put_all(package / "include", {**C_HEADERS, **CXX_HEADERS})
    tensorflow_libraries(package, **libraries)
    return python, package


def contents(folder):
    """Everything under a folder, to tell whether it has changed."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def output_of(program):
    """Run a program with no variables at all."""
    return subprocess.check_output([program], env={}, cwd=program.parent, text=True)


def build_with_pkg_config(prefix, package, source, program, *flags):
    environ = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    words = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "--libs", package], env=environ, text=True))
    driver = "gcc" if source.suffix == ".c" else "g++"
    subprocess.run([driver, *flags, source, *words, "-o", program], check=True)
    return program
