"""Speaks Claude Code's side of the protocol, from a plan in the prompt's last text.

The plan is a JSON list of steps. Each run appends what it was sent to the file `CLAUDE_LOG`.
"""

import json
import os
import subprocess
import sys
import time

session = f"session-{os.getpid()}"


def log(**fields):
    with open(os.environ["CLAUDE_LOG"], "a") as file:
        print(json.dumps({"pid": os.getpid(), **fields}), file=file)


def send(type, **fields):
    print(json.dumps({"type": type, **fields}), flush=True)


def receive(type):
    for line in map(json.loads, sys.stdin):
        if line["type"] == "user":
            log(prompt=line)
        if line["type"] == type:
            return line
    sys.exit()


def ask(**request):
    send("control_request", request_id="r", request=request)
    return receive("control_response")["response"]["response"]


def mcp(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return ask(subtype="mcp_message", message=message)["mcp_response"]["result"]


def stream(*blocks):
    head = {"id": os.urandom(4).hex(), "usage": {"input_tokens": 7, "cache_read_input_tokens": 90}}
    send("stream_event", event={"type": "message_start", "message": head})
    for block in blocks:
        if "text" in block:
            send("stream_event", event={"delta": {"type": "text_delta", "text": block["text"]}})
        send("assistant", message={**head, "content": [block]})
    send("stream_event", event={"type": "message_delta", "usage": {"output_tokens": 3}})
    send("stream_event", event={"type": "message_stop"})


def use(calls):
    blocks = [
        {"type": "tool_use", "id": os.urandom(4).hex(), "name": name, "input": arguments}
        for name, arguments in calls
    ]
    stream(*blocks)
    for block in blocks:
        answer = ask(subtype="can_use_tool", tool_name=block["name"], input=block["input"])
        if answer["behavior"] == "allow":
            answer = mcp("tools/call", _meta={"claudecode/toolUseId": block["id"]})
        log(answer=answer)


def main():
    with open(sys.argv[sys.argv.index("--system-prompt-file") + 1]) as file:
        log(argv=sys.argv[1:], system=file.read(), cwd=os.getcwd(), env=dict(os.environ))
    if os.environ.get("CLAUDE_FORGETS") and any(a.startswith("--resume") for a in sys.argv):
        send("result", is_error=True, errors=["No conversation found"])
        sys.exit(1)
    receive("control_request")
    send("control_response", response={"response": {"models": [{"value": "opus"}]}})
    plan = json.loads(receive("user")["message"]["content"][-1]["text"])
    log(tools=mcp("tools/list")["tools"])
    send("system", subtype="init", session_id=session)
    for step in plan:
        match step:
            case str():
                stream({"type": "text", "text": step})
            case list():
                use(step)
            case {"print": line}:
                print(line, flush=True)
            case {"fail": text, "status": status}:
                send("result", is_error=True, result=text, api_error_status=status)
                sys.exit(1)
            case {"crash": text}:
                sys.exit(text)
            case {"hang": _}:
                log(child=subprocess.Popen(["sleep", "600"]).pid)
                time.sleep(600)
    send("result", is_error=False)
    sys.stdin.read()


main()
