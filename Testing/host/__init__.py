"""A strict stand-in for the Slicer application: real MRML and real Qt, with PythonQt's rules enforced.

It says nothing about Slicer's own layout of the window, object ownership or threads.
"""
