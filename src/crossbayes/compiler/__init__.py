"""The compiler: stabilise, eliminate, optimise. Each pass is a pure function from spec to spec."""
