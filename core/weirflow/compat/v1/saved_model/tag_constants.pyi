from weirflow.formats.models.save import SERVING as SERVING
