"""Wrote the `tensorflow*` folders here. It needs TensorFlow, and no test runs it."""

import os

import tensorflow as tf

os.chdir(os.path.dirname(os.path.abspath(__file__)))


class Model(tf.Module):
    def __init__(self):
        self.weight = tf.Variable([1.0, 2.0], name="weight")
        self.extras = {
            "words": tf.Variable(["a", "bc"]),
            "calls": [tf.Variable(0, trainable=False)],
        }
        self.shift = tf.constant([3.0, 4.0])
        self.notes = tf.saved_model.Asset("README.md")

    @tf.function
    def __call__(self, x, negate=False):
        self.extras["calls"][0].assign_add(1)
        while tf.reduce_sum(x) < 20:
            x = x * self.weight + self.shift
        return -x if negate else x

    @tf.function(input_signature=[tf.TensorSpec([None], name="x")])
    def custom(self, x):
        return tf.custom_gradient(lambda x: (2 * x, lambda dy: 7 * x * dy))(x)


model = Model()
model(tf.ones(2))
model(tf.ones(2), True)
tf.saved_model.save(model, "tensorflow2", signatures=model.custom)
tf.train.Checkpoint(model=model).save("tensorflow_checkpoint/ckpt")

v1 = tf.compat.v1
with tf.Graph().as_default(), v1.Session() as session:
    x = v1.placeholder(tf.float32, [None, 2], "x")
    kernel = v1.get_variable("dense/kernel", initializer=[[1.0, 2.0], [3.0, 4.0]])
    bias = v1.get_variable("dense/bias", initializer=[1.0, -9.0], use_resource=False)
    y = tf.nn.relu(x @ kernel + bias, name="y")
    v1.add_to_collection("outputs", y)
    session.run(v1.global_variables_initializer())
    v1.saved_model.simple_save(session, "tensorflow1", {"input": x}, {"output": y})
    v1.train.Saver().save(session, "tensorflow_saver/model", global_step=3)
