from weirflow.training.meta_graphs import load_into_session as _load_

load = _load_
