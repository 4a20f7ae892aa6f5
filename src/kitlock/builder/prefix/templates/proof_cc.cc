// Runs a graph that squares its input. Strings, tensors and protobuf messages all cross into the library, so a wrong
// ABI, standard or set of headers shows.
#include <cstdio>
#include <memory>
#include <vector>

#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/public/session.h"
#if __has_include("tensorflow/cc/saved_model/loader.h")
#include "tensorflow/cc/saved_model/loader.h"
#endif

template <typename Status>
static bool failed(const Status& status) {
  if (!status.ok()) std::fprintf(stderr, "error: %s\n", status.ToString().c_str());
  return !status.ok();
}

int main() {
  tensorflow::GraphDef graph;
  tensorflow::NodeDef* input = graph.add_node();
  input->set_name("input");
  input->set_op("Placeholder");
  (*input->mutable_attr())["dtype"].set_type(tensorflow::DT_FLOAT);
  tensorflow::NodeDef* square = graph.add_node();
  square->set_name("square");
  square->set_op("Square");
  square->add_input("input");
  (*square->mutable_attr())["T"].set_type(tensorflow::DT_FLOAT);

  tensorflow::Session* created = nullptr;
  if (failed(tensorflow::NewSession(tensorflow::SessionOptions(), &created))) return 1;
  std::unique_ptr<tensorflow::Session> session(created);
  if (failed(session->Create(graph))) return 1;

  tensorflow::Tensor seven(tensorflow::DT_FLOAT, tensorflow::TensorShape({1}));
  seven.flat<float>()(0) = 7;
  std::vector<tensorflow::Tensor> results;
  if (failed(session->Run({{"input", seven}}, {"square"}, {}, &results))) return 1;

  std::printf("result %g\n", results[0].flat<float>()(0));
  return failed(session->Close());
}
