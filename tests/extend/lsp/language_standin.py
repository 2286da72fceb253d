"""A small language server. A line with BAD, IFFY or MEH is an error, a warning or a hint.

Usage: language_standin.py MODE LOG. It logs its process id and every message that it gets.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

mode, log = sys.argv[1:]
texts = {}


def record(**entry):
    with open(log, "a") as file:
        file.write(json.dumps(entry) + "\n")


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()
    os.write(1, b"Content-Type: application/json\r\ncontent-length: %d\r\n" % len(body))
    os.write(1, b"\r\n" + body)


def matches(pattern, text):
    for number, line in enumerate(re.split(r"\r?\n", text)):
        for found in re.finditer(pattern, line):
            start, end = (len(line[:at].encode("utf-16-le")) // 2 for at in found.span())
            ends = {"start": start, "end": end}
            yield found[0], {k: {"line": number, "character": v} for k, v in ends.items()}


def problems(uri):
    severities = {"BAD": 1, "IFFY": 2, "MEH": 4}
    return [
        {"range": at, "message": f"{word} is here", "severity": severities[word], "code": "X1"}
        for word, at in matches("BAD|IFFY|MEH", texts[uri])
    ]


def push(uri, version, found):
    spelled = uri.replace(".toy", "%2Etoy")
    params = {"uri": spelled, "version": version, "diagnostics": found}
    send(method="textDocument/publishDiagnostics", params=params)


def locations(uri, position, prefix):
    (word,) = (word for word, at in matches(r"\w+", texts[uri]) if at["start"] == position)
    files = {path.as_uri(): path.read_text() for path in sorted(Path.cwd().rglob("*.toy"))}
    files |= {path.as_uri(): path.read_text() for path in Path.cwd().parent.glob("*.toy")}
    pattern = rf"(?<={prefix})\b{word}\b"
    return [
        {"uri": u, "range": at}
        for u, text in (files | texts).items()
        for _, at in matches(pattern, text)
    ]


def changed(document, text):
    uri, version = document["uri"], document["version"]
    if "CRASH" in text:
        sys.exit("the parser fell over")
    if "HANG" in text:
        time.sleep(600)
    if "NOISE" in text:
        os.write(1, b"noise " * 20000)
    if "HUGE" in text:
        os.write(1, b"Content-Length: 999999999999\r\n\r\n")
    texts[uri] = text
    if mode == "push":
        push(uri, version, [])
        push(uri, version, problems(uri))
        push(uri, version - 1, [])


record(pid=os.getpid(), cwd=os.getcwd(), env=dict(os.environ))
loading = True
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    record(**message)
    method, params, id = message.get("method"), message.get("params"), message.get("id")
    if method == "initialize":
        can = {"definitionProvider": mode != "silent", "referencesProvider": mode != "silent"}
        pull = {"diagnosticProvider": {}} if mode == "pull" else {}
        send(id=id, result={"capabilities": can | pull})
    elif method == "initialized":
        items = [{"section": "toy.style"}, {"section": "other"}]
        send(id="settings", method="workspace/configuration", params={"items": items})
        send(id="odd", method="toy/unknown")
    elif method == "textDocument/didOpen":
        changed(params["textDocument"], params["textDocument"]["text"])
    elif method == "textDocument/didChange":
        changed(params["textDocument"], params["contentChanges"][0]["text"])
    elif method == "textDocument/didClose":
        del texts[params["textDocument"]["uri"]]
    elif method == "textDocument/diagnostic" and loading:
        loading = False
        send(id=id, error={"code": -32802, "message": "still loading"})
    elif method == "textDocument/diagnostic":
        send(id=id, result={"kind": "full", "items": problems(params["textDocument"]["uri"])})
    elif method in ("textDocument/definition", "textDocument/references"):
        prefix = "def " if method.endswith("definition") else ""
        send(id=id, result=locations(params["textDocument"]["uri"], params["position"], prefix))
    elif method == "exit":
        break
