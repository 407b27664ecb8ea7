from weirflow.checking.jacobians import compute_gradient as compute_gradient
from weirflow.frontend.environment import gpu_device_name as gpu_device_name
from weirflow.frontend.environment import is_gpu_available as is_gpu_available
