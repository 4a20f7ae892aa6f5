// No TensorFlow header here: nvcc is far quicker without them.
#include "scale.h"

namespace example {

__global__ void ScaleKernel(const float* x, float* y, int64_t size, float factor) {
  int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) y[i] = x[i] * factor;
}

cudaError_t LaunchScale(cudaStream_t stream, const float* x, float* y, int64_t size, float factor) {
  constexpr int kThreads = 256;
  ScaleKernel<<<(size + kThreads - 1) / kThreads, kThreads, 0, stream>>>(x, y, size, factor);
  return cudaGetLastError();
}

}  // namespace example
