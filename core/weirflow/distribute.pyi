from weirflow.devices.collectives import all_gather as all_gather
from weirflow.devices.collectives import all_reduce as all_reduce
from weirflow.devices.collectives import broadcast as broadcast
from weirflow.devices.tasks import task_count as task_count
from weirflow.devices.tasks import task_index as task_index
