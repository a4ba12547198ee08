"""All use of torch's internals: faster forms of plain layers, guards against faulty kernels, and switches."""
