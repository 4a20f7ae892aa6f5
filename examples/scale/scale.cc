// Scale(x, factor) = x * factor, on the CPU and the GPU.
#if GOOGLE_CUDA
#define EIGEN_USE_GPU
#include "scale.h"
#endif

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

// errors::Internal is deprecated in the newest releases, but its successor does not work in old ones.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace example {

using namespace tensorflow;

REGISTER_OP("Scale")
    .Input("x: float")
    .Attr("factor: float")
    .Output("y: float")
    .SetShapeFn(shape_inference::UnchangedShape);

class ScaleOp : public OpKernel {
 public:
  explicit ScaleOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("factor", &factor_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    if (x.NumElements() > 0) {
      Scale(context, x.flat<float>().data(), y->flat<float>().data(), x.NumElements());
    }
  }

 protected:
  virtual void Scale(OpKernelContext*, const float* x, float* y, int64_t size) {
    for (int64_t i = 0; i < size; ++i) y[i] = x[i] * factor_;
  }

  float factor_;
};

REGISTER_KERNEL_BUILDER(Name("Scale").Device(DEVICE_CPU), ScaleOp);

#if GOOGLE_CUDA
class ScaleGpuOp : public ScaleOp {
 public:
  using ScaleOp::ScaleOp;

 protected:
  void Scale(OpKernelContext* context, const float* x, float* y, int64_t size) override {
    cudaStream_t stream = context->eigen_device<Eigen::GpuDevice>().stream();
    cudaError_t status = LaunchScale(stream, x, y, size, factor_);
    OP_REQUIRES(context, status == cudaSuccess, errors::Internal(cudaGetErrorString(status)));
  }
};

REGISTER_KERNEL_BUILDER(Name("Scale").Device(DEVICE_GPU), ScaleGpuOp);
#endif

}  // namespace example
