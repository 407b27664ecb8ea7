"""Hot plans as machine code: `units` writes LLVM IR for them, and `engine` compiles it."""
