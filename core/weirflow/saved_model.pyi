from weirflow.formats.models.load import contains_saved_model as contains_saved_model
from weirflow.formats.models.load import load as load
from weirflow.formats.models.loaded import Asset as Asset
from weirflow.formats.models.save import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_SERVING_SIGNATURE_DEF_KEY
from weirflow.formats.models.save import SERVING as SERVING
from weirflow.formats.models.save import save as save
