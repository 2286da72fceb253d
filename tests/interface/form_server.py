"""An MCP server on stdio, with a prompt, a resource and a tool that asks for a form."""

import json
import sys

FORM = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "title": "Seats", "minimum": 1},
        "area": {"type": "string", "enum": ["inside", "terrace"]},
        "note": {"type": "string"},
    },
    "required": ["seats", "area"],
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
        "serverInfo": {"name": "cafe", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "book", "inputSchema": {"type": "object"}}]},
    "prompts/list": {"prompts": [{"name": "order", "description": "Order lunch"}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Soup"}}]},
    "resources/list": {"resources": [{"name": "Today's menu", "uri": "menu://today"}]},
    "resources/read": {"contents": [{"uri": "menu://today", "text": "Lentils"}]},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    message = json.loads(line)
    if (method := message.get("method")) in RESULTS:
        send(id=message["id"], result=RESULTS[method])
    elif method == "tools/call":
        waiting, form = message["id"], {"message": "Book a table", "requestedSchema": FORM}
        send(id="form", method="elicitation/create", params=form)
    elif message.get("id") == "form":
        text = json.dumps(message["result"])
        send(id=waiting, result={"content": [{"type": "text", "text": text}]})
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Unknown method"})
