#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace example {

cudaError_t LaunchScale(cudaStream_t stream, const float* x, float* y, int64_t size, float factor);

}  // namespace example
