from weirflow.formats.graph_files import write_graph as write_graph
from weirflow.io import gfile as gfile
