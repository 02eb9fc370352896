"""Takes an ONNX model from MLflow, quantizes it through the service, and logs the result and its report as a new run.

MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME say where; QUANTD_TOKEN holds the service's token, if it wants one."""

import argparse
import contextlib
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import mlflow
import onnx

from examples.client import Client, Json, ServiceError

BUDGET_NOT_MET = 3  # The exit status, as that of `quantd quantize`.


def pack(source: Path, archive: Path) -> Path:
    """MLflow keeps a model's weights in files beside it, and the service takes the lot as a tar.
    That has no times or owners, so the same model has the same id each time, and is stored once."""
    with tarfile.open(archive, "w") as tar:
        for path in sorted(filter(Path.is_file, source.rglob("*"))):
            member = tarfile.TarInfo(str(path.relative_to(source)))
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)
    return archive


def quantize(client: Client, model: Path, calibration: Path, config: Json) -> Json:
    """Returns the ended job, which has a result even if it has missed its budget."""
    order = {"model": client.upload_model(model), "calibration": client.upload_dataset(calibration), "config": config}
    job: Json = client.call("POST", "/quantize", json=order).json()
    mlflow.set_tag("quantd.job", f"{client.url}/jobs/{job['id']}")
    job = client.follow(job, lambda _: None)
    if not job["result"]:
        raise ServiceError(f"job {job['id']} {job['state']}: {job['error']}")
    return job


def download_result(client: Client, job: Json, folder: Path) -> onnx.ModelProto:
    folder.mkdir()
    with client.call("GET", f"/jobs/{job['id']}/model", stream=True) as answer:
        if answer.headers["Content-Type"] != "application/x-tar":
            return onnx.load_model_from_string(answer.content)
        with tarfile.open(fileobj=answer.raw, mode="r|") as tar:
            for member in tar:
                if member.name in ("model.onnx", "model.onnx.data"):
                    tar.extract(member, folder, set_attrs=False)
    return onnx.load(folder / "model.onnx")


def metrics_of(report: Json) -> dict[str, float]:
    """Of fidelity, the worst output's figures. The report has null for what could not be measured."""
    figures = dict(report["size"])
    figures |= {f"{model}_latency_ms": time for model, time in (report["latency_ms"] or {}).items()}
    for name, worst in {"sqnr_db": min, "cosine": min, "top1_agreement": min, "kl": max}.items():
        values = [output[name] for output in report["fidelity"]["outputs"].values() if name in output]
        figures[name] = worst(values) if values and None not in values else None
    return {name: value for name, value in figures.items() if value is not None}


def log_report(report: Json) -> None:
    mlflow.log_dict(report, "report.json")
    mlflow.log_metrics(metrics_of(report))
    mlflow.set_tag("quantd.version", report["quantd_version"])


def run(client: Client, options: argparse.Namespace, folder: Path) -> tuple[Json, str]:
    """Fills the active run. Returns the job, and the result's URI in MLflow."""
    mlflow.log_params({"source": options.model, "calibration": options.calibration, **options.config})
    source = Path(mlflow.artifacts.download_artifacts(options.model, dst_path=folder / "source"))
    description = mlflow.models.Model.load(source)
    if "onnx" not in description.flavors:
        sys.exit(f"from_mlflow: {options.model} is not an ONNX model: export it, and log it with mlflow.onnx.log_model")
    calibration = Path(mlflow.artifacts.download_artifacts(options.calibration, dst_path=folder / "calibration"))

    job = quantize(client, pack(source, folder / "source.tar"), calibration, options.config)
    log_report(client.call("GET", f"/jobs/{job['id']}/report").json())
    is_within_budget = job["state"] == "succeeded"
    logged = mlflow.onnx.log_model(
        download_result(client, job, folder / "result"),
        name="quantized",
        signature=description.signature,
        pip_requirements=["onnx", "onnxruntime"],
        registered_model_name=options.register if is_within_budget else None,
    )
    mlflow.end_run("FINISHED" if is_within_budget else "FAILED")
    return job, logged.model_uri


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.from_mlflow", description=__doc__)
    parser.add_argument("model", help="an MLflow model with the ONNX flavor, such as models:/net/3")
    parser.add_argument("--calibration", required=True, help="a file, or an artifact such as runs:/RUN/calib.npz")
    parser.add_argument("--config", type=json.loads, default={}, help="the job's config, as JSON")
    parser.add_argument("--register", metavar="NAME", help="register the result under this name, if within budget")
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="the service (default: %(default)s)")
    options = parser.parse_args()
    if not isinstance(options.config, dict):
        parser.error("--config must be a JSON object")

    client = Client(options.url, os.environ.get("QUANTD_TOKEN"))
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),  # MLflow prints links there, and the caller wants only the URI.
            tempfile.TemporaryDirectory() as folder,
            mlflow.start_run(run_name=f"quantize {options.model}"),
        ):
            job, uri = run(client, options, Path(folder))
    except (ServiceError, mlflow.MlflowException, OSError) as error:
        sys.exit(f"from_mlflow: {error}")
    print(uri)
    if job["error"]:
        print(f"from_mlflow: {job['error']['detail']}", file=sys.stderr)
        sys.exit(BUDGET_NOT_MET)


if __name__ == "__main__":
    main()
