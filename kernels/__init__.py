"""Flat arrays and offsets in, flat arrays out, on the CPU and on CUDA.

Nothing here knows a file, an event record or a model. `offsets` always has one more entry than
there are lists, and list `i` is `content[offsets[i]:offsets[i + 1]]`.
"""
