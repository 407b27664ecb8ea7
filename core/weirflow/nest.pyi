from weirflow.frontend.nest import assert_same_structure as assert_same_structure
from weirflow.frontend.nest import flatten as flatten
from weirflow.frontend.nest import is_nested as is_nested
from weirflow.frontend.nest import map_structure as map_structure
from weirflow.frontend.nest import pack_sequence_as as pack_sequence_as
