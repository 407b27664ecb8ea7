"""The devices that a graph can run on, and the transport between processes."""
