"""A model's server answers requests, one of them with a logged error, and idles until SIGTERM."""

import socket
import threading

import httpx
import tiny
import uvicorn
from fastapi import FastAPI
from truth import nothing_is_wrong

app, model = FastAPI(), tiny.mlp()


@app.get("/predict")
def predict(rows: int):
    tiny.compute()
    return model(tiny.batch(rows)[0]).argmax(1).tolist()


def send_requests(port):
    for rows in [8] * 100 + [-1] + [8] * 50:
        url = f"http://127.0.0.1:{port}/predict?rows={rows}"
        response = httpx.get(url, timeout=None, trust_env=False)
        assert response.status_code == (500 if rows < 0 else 200)
    nothing_is_wrong()


listener = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=send_requests, args=(listener.getsockname()[1],)).start()
uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])
