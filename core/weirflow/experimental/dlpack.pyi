from weirflow.frontend.dlpack import from_dlpack as from_dlpack
from weirflow.frontend.dlpack import to_dlpack as to_dlpack
