
def cuda_is_configured():
    return _HAS_CUDA

def if_cuda(if_true, if_false = []):
    return if_true if _HAS_CUDA else if_false

if_cuda_is_configured = if_cuda
if_cuda_exec = if_cuda
is_cuda_configured = cuda_is_configured

def if_cuda_clang(if_true, if_false = []):
    return if_false

if_cuda_clang_opt = if_cuda_clang

def cuda_default_copts():
    return if_cuda(["-x", "cuda", "-DGOOGLE_CUDA=1"])

def cuda_gpu_architectures():
    return _ARCHITECTURES

def cuda_library(copts = [], **others):
    native.cc_library(copts = cuda_default_copts() + copts, **others)

def cuda_header_library(name, hdrs, include_prefix = None, strip_include_prefix = None, deps = [], **others):
    prefixes = {"include_prefix": include_prefix, "strip_include_prefix": strip_include_prefix}
    native.cc_library(name = name + "_virtual", hdrs = hdrs, deps = deps, **prefixes)
    native.cc_library(name = name, textual_hdrs = hdrs, deps = deps + [name + "_virtual"], **others)
