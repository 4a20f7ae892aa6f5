"""Use the op that `kitlock build` made."""

from pathlib import Path

import tensorflow as tf

ops = tf.load_op_library(str(Path(__file__).resolve().parent / "build/kitlock/scale.so"))
result = ops.scale([1.0, 2.0, 3.0], factor=2.5)
print(f"scale([1, 2, 3], factor=2.5) = {result.numpy()} on {result.device}")
assert result.numpy().tolist() == [2.5, 5.0, 7.5]
