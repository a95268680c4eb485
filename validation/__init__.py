"""Build, check, time, calibrate, fit and score kernels on real GPUs.

Private: its public functions are those that `perfmodel` exports.
"""
