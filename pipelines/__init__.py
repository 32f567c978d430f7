"""The wiring of each stage onto Ray.

Ray reads its environment when it is imported, and `cluster.connect` must set that first. So no module here imports
Ray at its top.
"""
