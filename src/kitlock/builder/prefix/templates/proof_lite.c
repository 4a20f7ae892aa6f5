/* Runs model.tflite, which adds its two inputs. */
#include <stdio.h>

#include KITLOCK_HEADER

/* The library's functions had these names up to 1.14, and in 2.0. */
#ifdef KITLOCK_OLD_NAMES
#define TfLiteModel TFL_Model
#define TfLiteInterpreter TFL_Interpreter
#define TfLiteModelCreateFromFile TFL_NewModelFromFile
#define TfLiteInterpreterCreate TFL_NewInterpreter
#define TfLiteInterpreterDelete TFL_DeleteInterpreter
#define TfLiteInterpreterAllocateTensors TFL_InterpreterAllocateTensors
#define TfLiteInterpreterGetInputTensor TFL_InterpreterGetInputTensor
#define TfLiteInterpreterGetOutputTensor TFL_InterpreterGetOutputTensor
#define TfLiteInterpreterInvoke TFL_InterpreterInvoke
#define TfLiteTensorCopyFromBuffer TFL_TensorCopyFromBuffer
#define TfLiteTensorCopyToBuffer TFL_TensorCopyToBuffer
#endif

#define REQUIRE(condition) \
  if (!(condition)) return fprintf(stderr, "error: failed: %s\n", #condition), 1

int main(void) {
  const float left = 40, right = 9;
  float sum = 0;
  TfLiteModel* model = TfLiteModelCreateFromFile("model.tflite");
  TfLiteInterpreter* interpreter;

  REQUIRE(model);
  interpreter = TfLiteInterpreterCreate(model, NULL);
  REQUIRE(interpreter);
  REQUIRE(TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk);
  REQUIRE(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(interpreter, 0), &left, sizeof left) == kTfLiteOk);
  REQUIRE(TfLiteTensorCopyFromBuffer(TfLiteInterpreterGetInputTensor(interpreter, 1), &right, sizeof right) == kTfLiteOk);
  REQUIRE(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk);
  REQUIRE(TfLiteTensorCopyToBuffer(TfLiteInterpreterGetOutputTensor(interpreter, 0), &sum, sizeof sum) == kTfLiteOk);

  printf("result %g\n", sum);
  TfLiteInterpreterDelete(interpreter);
  return 0;
}
