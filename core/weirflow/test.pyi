from weirflow.checking.jacobians import compute_gradient as compute_gradient
