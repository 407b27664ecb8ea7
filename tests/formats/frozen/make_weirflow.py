"""Wrote the `weirflow*` folders here, with version 1 of the formats. No test runs it."""

import os

import weirflow as wf

os.chdir(os.path.dirname(os.path.abspath(__file__)))


class Model(wf.Module):
    def __init__(self):
        self.weight = wf.Variable([1.0, 2.0], name="weight")
        self.extras = {"words": wf.Variable(["a", "bc"]), "calls": [wf.Variable(0, False)]}
        self.shift = wf.constant([3.0, 4.0])
        self.notes = wf.saved_model.Asset("README.md")

    @wf.function
    def __call__(self, x, negate=False):
        self.extras["calls"][0].assign_add(1)
        while wf.reduce_sum(x) < 20:
            x = x * self.weight + self.shift if x[0] > 0 else -x
        return -x if negate else x

    @wf.function(input_signature=[wf.TensorSpec([None], name="x")])
    def custom(self, x):
        return wf.custom_gradient(lambda x: (2 * x, lambda dy: 7 * x * dy))(x)


model = Model()
model(wf.ones(2))
model(wf.ones(2), True)
wf.saved_model.save(model, "weirflow1", signatures=model.custom)
wf.random.set_seed(1)
wf.random.uniform([])
wf.train.Checkpoint(model=model).save("weirflow1_checkpoint/ckpt")

v1 = wf.compat.v1
with wf.Graph().as_default(), v1.Session() as session:
    x = v1.placeholder(wf.float32, [None, 2], "x")
    kernel = v1.get_variable("dense/kernel", initializer=[[1.0, 2.0], [3.0, 4.0]])
    bias = v1.get_variable("dense/bias", initializer=[1.0, -9.0])
    v1.add_to_collection("outputs", wf.nn.relu(x @ kernel + bias, name="y"))
    session.run(v1.global_variables_initializer())
    v1.train.Saver().save(session, "weirflow1_saver/model", global_step=3)
