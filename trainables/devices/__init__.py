"""Choosing and setting up the CPU or GPU that a fit runs on."""
