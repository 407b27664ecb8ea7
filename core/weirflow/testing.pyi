from weirflow.checking.report import Report as Report
from weirflow.checking.runner import check_op as check_op
