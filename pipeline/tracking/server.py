"""Run MLflow's web interface, so that only this machine can reach it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from pipeline.common.errors import UserError
from pipeline.tracking.client import Client, tracking_uri

HOST = "127.0.0.1"


def require_free(port: int) -> None:
    """Refuse a port that the server could not listen on."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserError(f"Port {port} cannot be used ({cause}). Choose another with --port.") from None


def study_links(url: str) -> dict[str, str]:
    """Return the address of each study's list of runs. MLflow's own front page opens a view that shows none."""
    experiments = [experiment for experiment in Client().mlflow.search_experiments() if experiment.name != "Default"]
    return {e.name: f"{url}/#/experiments/{e.experiment_id}/runs?workflowType=machine_learning" for e in experiments}


def run_server(port: int) -> None:
    """Serve until Ctrl-C or SIGTERM, and leave no process behind."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    # Without its job runner, MLflow needs a fifth of the memory.
    variables = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = subprocess.Popen(command, env=os.environ | variables, stdout=sys.stderr)
    try:
        exit_status = server.wait()
        if exit_status != 0:
            raise UserError("MLflow's server stopped; its own messages are above.")
    except KeyboardInterrupt:
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.terminate()
        server.wait()
