"""The profiler and the reports. Nothing here is imported until one is asked for."""
