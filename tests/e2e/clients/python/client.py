"""The official Python client, driven line by line as support/client-program.mjs describes."""

import json
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


async def open_url(url: str) -> None:
    report(open=url)


async def main(url: str) -> None:
    auth = BrowserAuth("Python client", open_url=open_url)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        listed = await client.list_tools()
        report(protocol=client.protocol_version, tools=[tool.name for tool in listed.tools])
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            result = await client.call_tool(line.strip(), {})
            report(result=result.model_dump(mode="json", by_alias=True))


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
