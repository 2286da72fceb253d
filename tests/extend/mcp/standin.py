"""A small MCP server. As a program it speaks stdio; its argument is a JSON object of options."""

import json
import os
import sys
import time

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
FORM = {
    "type": "object",
    "properties": {
        "age": {"type": "integer", "minimum": 0},
        "town": {"type": "string", "default": "Oslo"},
    },
    "required": ["age"],
}
PROMPT = {"name": "review", "arguments": [{"name": "file", "required": True}, {"name": "focus"}]}
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def text(value):
    value = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": value}]}


class StandIn:
    def __init__(self, options, send=None, receive=None):
        self.options, self.send, self.receive = options, send, receive
        self.tools = options.get("tools", ["echo"])
        self.capabilities = None

    def answer(self, message):
        """The reply to a message. Unknown methods get none, as with many real servers."""
        name, modern = message.get("method", ""), self.options.get("modern")
        if modern and name == "initialize":
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        method = getattr(self, "on_" + name.replace("/", "_"), None)
        if method and (result := method(message.get("params", {}))) is not None:
            result = result | MODERN if modern else result
            return {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return None

    def serve(self, message):
        if reply := self.answer(message):
            self.send(reply)

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def ask(self, method, **params):
        self.send({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params})
        while (reply := self.receive()).get("id") != "asked":
            self.serve(reply)
        return reply.get("result") or reply["error"]

    def on_initialize(self, params):
        self.capabilities = params["capabilities"]
        if fault := self.options.get("start"):
            return getattr(self, fault)({})
        return {
            "protocolVersion": self.options.get("version", params["protocolVersion"]),
            "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
            "serverInfo": {"name": "standin", "version": "1"},
        }

    def on_server_discover(self, params):
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}

    def on_tools_list(self, params):
        time.sleep(self.options.get("delay", 0))
        tools = [
            {
                "name": name,
                "description": f"Does {name}." + " " * self.options.get("pad", 0),
                "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}},
                "annotations": {"readOnlyHint": name != "save"},
            }
            for name in self.tools
        ]
        page = int(params.get("cursor", 0))
        more = self.options.get("endless") or page + 1 < len(tools)
        return {"tools": tools[page : page + 1], **({"nextCursor": str(page + 1)} if more else {})}

    def on_prompts_list(self, params):
        return {"prompts": [PROMPT]}

    def on_prompts_get(self, params):
        content = text(f"Review {params['arguments']} @s:note://1")["content"][0]
        return {"messages": [{"role": "user", "content": content}]}

    def on_resources_list(self, params):
        return {"resources": [{"uri": "note://1", "name": "First note"}]}

    def on_resources_read(self, params):
        return {"contents": [{"uri": params["uri"], "text": f"Body of {params['uri']}"}]}

    def on_tools_call(self, params):
        name = params["name"]
        return getattr(self, name, lambda _: text([name, params["arguments"]]))(params)

    def about(self, params):
        about = {"env": dict(os.environ), "args": sys.argv[2:], "capabilities": self.capabilities}
        return text(about)

    def crash(self, params):
        sys.stderr.write("x" * 256_000 + f"\nout of cheese {os.environ.get('A_TOKEN', '')}\n")
        sys.exit(3)

    def hang(self, params):
        return None

    def flood(self, params):
        while True:
            sys.stdout.write(self.options.get("junk", "x") * 10_000)

    def spawn(self, params):
        import subprocess

        child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, start_new_session=True)
        return text(str(child.pid))

    def slow(self, params):
        for step in range(params["arguments"]["steps"]):
            time.sleep(0.1)
            token = params["_meta"]["progressToken"]
            self.notify("progress", progressToken=token, progress=step + 1, message="working")
        return text("finished")

    def grow(self, params):
        self.tools = [*self.tools, "added"]
        self.notify("tools/list_changed")
        self.notify("message", level="warning", data="grew \x1b[2Ja tool")
        return text("grown")

    def roots(self, params):
        return text(self.ask("roots/list"))

    def form(self, params):
        schema = params["arguments"].get("schema", FORM)
        return text(self.ask("elicitation/create", message="Who?", requestedSchema=schema))

    def picture(self, params):
        image = {"type": "image", "data": PNG, "mimeType": "image/png"}
        return {
            "content": [image, {"type": "image", "data": "PHN2Zy8+", "mimeType": "image/svg+xml"}]
        }

    def halved(self, params):
        return text("Cut inside \ud83d")

    def garbled(self, params):
        return "no object"

    def refuse(self, params):
        return text("No such row") | {"isError": True}


def main():
    options = json.loads(sys.argv[1]) if sys.argv[1:] else {}

    def record(entry):
        with open(options.get("record", os.devnull), "a") as file:
            file.write(json.dumps(entry) + "\n")

    def receive():
        record(message := json.loads(sys.stdin.readline() or sys.exit()))
        return message

    server = StandIn(options, lambda message: print(json.dumps(message), flush=True), receive)
    record({"method": "started", "pid": os.getpid()})
    print("A banner, which is no message")
    while True:
        server.serve(receive())


if __name__ == "__main__":
    main()
