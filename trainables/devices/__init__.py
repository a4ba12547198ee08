"""Choosing, setting up and seeding the CPU or GPU that a fit runs on."""
