"""A gallery over HTTP."""

from twinshot.extras import require

require("serve", "fastapi", "uvicorn", "python_multipart", "prometheus_client")
