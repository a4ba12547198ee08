"""All that runs inside one fit. Needs torch and timm alone, and scikit-learn for a linear head.

Each package imports only those after it: training, linear, inference, recipes, networks, contract, devices, kernels.
"""
