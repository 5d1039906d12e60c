"""An MCP server on stdio that lists what the SDK's own would not. A call returns its arguments.

Its argument is JSON: a list of pairs of a cursor and the page for it.
"""

import json
import sys

PAGES = dict(json.loads(sys.argv[1]))


def reply(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "odd", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": about | {"protocolVersion": "2025-11-25"}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(params["arguments"])}]}}
    if method != "tools/list":
        return {"error": {"code": -32601, "message": "Unknown method"}}
    if page := PAGES.get(params.get("cursor")):
        return {"result": page}
    return {"error": {"code": -32602, "message": "Unknown cursor"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        body = reply(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
