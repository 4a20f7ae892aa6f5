/* Runs a graph that squares a constant, which takes a session, a registered op and its kernel. */
#include <stdio.h>

#include KITLOCK_HEADER

static int failed(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return 0;
  fprintf(stderr, "error: %s\n", TF_Message(status));
  return 1;
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Tensor* seven = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  TF_Tensor* result = NULL;
  TF_Output constant = {NULL, 0}, square = {NULL, 0};
  TF_OperationDescription* node;
  TF_Session* session;

  *(float*)TF_TensorData(seven) = 7;
  node = TF_NewOperation(graph, "Const", "seven");
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_SetAttrTensor(node, "value", seven, status);
  if (failed(status)) return 1;
  constant.oper = TF_FinishOperation(node, status);
  if (failed(status)) return 1;

  node = TF_NewOperation(graph, "Square", "square");
  TF_AddInput(node, constant);
  square.oper = TF_FinishOperation(node, status);
  if (failed(status)) return 1;

  session = TF_NewSession(graph, TF_NewSessionOptions(), status);
  if (failed(status)) return 1;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &square, &result, 1, NULL, 0, NULL, status);
  if (failed(status)) return 1;

  printf("result %g\n", *(float*)TF_TensorData(result));
  TF_DeleteSession(session, status);
  return failed(status);
}
