from weirflow.frontend.environment import VERSION as VERSION
