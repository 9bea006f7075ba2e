"""
A compiled model in MLflow
==========================

Logs a model file as an MLflow ``pyfunc`` in a local store, then loads it back and scores the rows of a CSV file::

    python examples/mlflow_service.py MODEL ROWS STORE

MLflow keeps this script as the model's code, so nothing is pickled. Wherever the model is served, riskbound must be
installed, and no training library need be.
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import mlflow
import pandas as pd
from mlflow.pyfunc import PythonModel, PythonModelContext

import riskbound as rb


class Scorer(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = rb.CompiledModel.load(context.artifacts["model"])

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: None = None
    ) -> pd.DataFrame:
        return self.model.predict(model_input)


def main(model: Path, rows: Path, store: Path) -> None:
    store.mkdir(parents=True, exist_ok=True)
    mlflow.set_tracking_uri(f"sqlite:///{store.resolve() / 'mlflow.db'}")
    if mlflow.get_experiment_by_name("riskbound") is None:
        mlflow.create_experiment("riskbound", artifact_location=(store.resolve() / "artifacts").as_uri())
    mlflow.set_experiment("riskbound")
    with mlflow.start_run():
        logged = mlflow.pyfunc.log_model(
            name="scorer",
            python_model=__file__,
            artifacts={"model": str(model)},
            metadata=rb.CompiledModel.load(model).metadata,
            pip_requirements=["pandas"],
        )
    print(mlflow.pyfunc.load_model(logged.model_uri).predict(pd.read_csv(rows)).to_csv(index=False))


mlflow.models.set_model(Scorer())

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Log a compiled model in MLflow, and score rows with it.")
    for name in ("model", "rows", "store"):
        parser.add_argument(name, type=Path)
    main(**vars(parser.parse_args()))
