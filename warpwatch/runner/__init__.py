"""The process in which users' code runs. It needs torch and the standard library, no more.

A runner imports torch once, never starts CUDA, and forks a child for each piece of work.
"""
