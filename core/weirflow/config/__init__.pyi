from weirflow.config import optimizer as optimizer
from weirflow.config import threading as threading
from weirflow.frontend.function.polymorphic import functions_run_eagerly as functions_run_eagerly
from weirflow.frontend.function.polymorphic import run_functions_eagerly as run_functions_eagerly
