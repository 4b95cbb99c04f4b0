"""MinIO on loopback, and proxies before it that count and delay requests, or cap the rate of bytes."""

import asyncio
import contextlib
import os
import re
import secrets
import socket
import subprocess
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

# A sleep ends late by up to this many seconds, which must not count against a rate.
TIMER_SLACK = 0.02


def point_clients_at(port: int) -> None:
    endpoint = f"http://127.0.0.1:{port}"
    os.environ.update(AWS_ENDPOINT_URL=endpoint, S3_ENDPOINT_URL=endpoint, RCLONE_CONFIG_S3_ENDPOINT=endpoint)


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[int]:
    """Starts a server with the buckets `source` and `target`, and gives every client its address and keys."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    for name in [name for name in os.environ if name.startswith(("AWS_", "RCLONE_"))]:
        if not name.startswith("RCLONE_CONFIG_OTHER_"):
            del os.environ[name]
    user, secret = "benchmark", secrets.token_hex(16)
    os.environ.update(AWS_ACCESS_KEY_ID=user, AWS_SECRET_ACCESS_KEY=secret, AWS_REGION="us-east-1")
    os.environ.update(AWS_ALLOW_HTTP="true", RCLONE_CONFIG=os.devnull, RCLONE_CONFIG_S3_TYPE="s3")
    os.environ.update(RCLONE_CONFIG_S3_PROVIDER="Minio", RCLONE_CONFIG_S3_ACCESS_KEY_ID=user)
    os.environ.update(RCLONE_CONFIG_S3_SECRET_ACCESS_KEY=secret)
    point_clients_at(port)
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off"}
    # The scanner would walk the buckets in the middle of somebody's run.
    settings |= {"MINIO_BROWSER": "off", "MINIO_SCANNER_SPEED": "slowest"}
    command = [
        "minio",
        "server",
        "--quiet",
        "--certs-dir",
        f"{folder}-certs",
        "--address",
        f"127.0.0.1:{port}",
    ]
    subprocess.run(["rm", "-rf", folder], check=True)
    server = subprocess.Popen([*command, folder], env=os.environ | settings, stdout=subprocess.DEVNULL)
    try:
        while not is_ready(port):
            if server.poll() is not None:
                raise RuntimeError("MinIO did not start.")
            time.sleep(0.1)
        for bucket in ["source", "target"]:
            subprocess.run(["s5cmd", "--log", "error", "mb", f"s3://{bucket}"], check=True)
        yield port
    finally:
        server.kill()
        server.wait()
        subprocess.run(["rm", "-rf", folder], check=True)


@contextlib.contextmanager
def other_minio(folder: Path) -> Iterator[None]:
    """A server for rclone's remote `other` and the prefix `OTHER_`. Start the clients' own server after it."""
    with minio(folder):
        other = {f"OTHER_{name}": value for name, value in os.environ.items() if name.startswith("AWS_")}
        remote = {name: value for name, value in os.environ.items() if name.startswith("RCLONE_CONFIG_S3_")}
        os.environ.update(other | {name.replace("_S3_", "_OTHER_"): value for name, value in remote.items()})
        yield


def is_ready(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/minio/health/cluster"):
        return True
    return False


@contextlib.contextmanager
def proxy(port: int, delay: float) -> Iterator[Counter[str]]:
    """Sends clients through a proxy, and gives the count of their requests by method."""
    requests: Counter[str] = Counter()

    async def replies(server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError):
            while chunk := await server.read(1 << 16):
                client.write(chunk)
                await client.drain()
        client.close()

    async def serve(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection("127.0.0.1", port)
        replying = asyncio.create_task(replies(server, to_client))
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await client.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                body = await client.readexactly(int(length[1]) if length else 0)
                requests[head.split()[0].decode()] += 1
                await asyncio.sleep(delay)
                to_server.write(head + body)
        to_server.close()
        await replying

    with listening(serve) as own:
        point_clients_at(own)
        try:
            yield requests
        finally:
            point_clients_at(port)


@contextlib.contextmanager
def capped(port: int, rate: float) -> Iterator[int]:
    """A proxy that stands for one machine's network: all its connections share `rate` bytes a second each way."""
    free_at = {"out": 0.0, "in": 0.0}

    async def carry(way: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError):
            while chunk := await reader.read(1 << 16):
                free_at[way] = max(free_at[way], time.monotonic() - TIMER_SLACK) + len(chunk) / rate
                await asyncio.sleep(free_at[way] - time.monotonic())
                writer.write(chunk)
                await writer.drain()
        writer.close()

    async def serve(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry("out", client, to_server), carry("in", server, to_client))

    with listening(serve) as own:
        yield own


@contextlib.contextmanager
def listening(
    serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]],
) -> Iterator[int]:
    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(listener.close)
