from weirflow.autograph import experimental as experimental
