"""All that runs inside one fit. Needs torch and timm alone.

Each package imports only those after it: training, inference, recipes, networks, contract, devices, kernels.
"""
