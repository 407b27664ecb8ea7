from weirflow.saved_model import *
from weirflow.compat.v1.saved_model import loader as loader
from weirflow.compat.v1.saved_model import signature_constants as signature_constants
from weirflow.compat.v1.saved_model import tag_constants as tag_constants
from weirflow.formats.models.load import load as _load_v2_
from weirflow.training.meta_graphs import load_into_session as _load_

load = _load_
load_v2 = _load_v2_
