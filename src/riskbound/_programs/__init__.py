"""Turns NumPy code into programs that a kernel runs without Python.

Code that is handed a `symbolic.Symbolic` array in place of real rows computes nothing. Each operation adds a node to a
`graph.Graph`. `_kernels.program.Program` is the finished list of steps, which can be saved, and which runs on one row
or on millions. Both a fused pipeline and `predict_one` are made that way.
"""
