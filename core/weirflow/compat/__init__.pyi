from weirflow.compat import v1 as v1
