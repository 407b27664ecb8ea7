from weirflow.compat import v1 as v1
from weirflow.compat import v2 as v2
from weirflow.frontend.text import as_bytes as as_bytes
from weirflow.frontend.text import as_str_any as as_str_any
from weirflow.frontend.text import as_text as _as_str_
from weirflow.frontend.text import as_text as as_text
from weirflow.frontend.text import path_to_str as path_to_str
from weirflow.frontend.v1.spellings import dimension_value as dimension_value

as_str = _as_str_
