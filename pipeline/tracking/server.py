"""MLflow's own web interface, on this machine alone."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from pipeline.common.errors import UserError
from pipeline.tracking.client import tracking_uri

HOST = "127.0.0.1"


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None


def run_server(port: int) -> None:
    """Serve until Ctrl-C or SIGTERM, and leave no process behind."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    # Without its job runner, MLflow needs a fifth of the memory.
    settings = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = subprocess.Popen(command, env=os.environ | settings, stdout=sys.stderr)
    try:
        if server.wait():
            raise UserError("MLflow's server stopped; its own messages are above.")
    except KeyboardInterrupt:
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.terminate()
        server.wait()
