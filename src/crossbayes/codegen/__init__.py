"""From a compiled spec to source code: the `Program` that a backend receives, and the writers that backends share."""
