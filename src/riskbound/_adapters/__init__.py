"""What riskbound knows about each model library.

To add a library, subclass `base.Adapter` and list the subclass in `registry.ADAPTERS`. No module here imports a
library until it is handed one of that library's models.
"""
