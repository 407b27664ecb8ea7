from weirflow.experimental import dlpack as dlpack
