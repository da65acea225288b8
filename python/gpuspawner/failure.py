"""An error that JupyterHub 5 and 6 both show to the user."""

from html import escape

from tornado.web import HTTPError


class SpawnFailure(HTTPError):
    def __init__(self, status: int, message: str, log: str = "") -> None:
        log = log.strip()
        self.jupyterhub_message = f"{message}\n\n{log}".strip()
        self.jupyterhub_html_message = escape(message)
        if log:
            self.jupyterhub_html_message += (
                '<pre class="text-start bg-body-tertiary border rounded p-3 mt-3"'
                f' style="white-space: pre-wrap">{escape(log)}</pre>'
            )
        super().__init__(status, "%s", message)
