"""The cron script that tokrec is measured against.

    script.py record FILE NAME=URL...   append one JSON line for each server
    script.py parse FILE                decode every line and print their number
"""

import json
import re
import sys
import time
import urllib.request

METRICS = ("prompt_tokens_total", "generation_tokens_total", "request_success_total", "num_requests_running")


def record(path, targets):
    with open(path, "a") as out:
        for target in targets:
            name, url = target.split("=", 1)
            with urllib.request.urlopen(url + "/metrics", timeout=10) as response:
                body = response.read().decode()
            line = {"ts": time.time(), "model": name}
            for metric in METRICS:
                values = re.findall(rf"\nvllm:{metric}\{{.*\}} (\S+)", body)
                line[metric] = sum(map(float, values))
            out.write(json.dumps(line) + "\n")


def parse(path):
    count = 0
    with open(path) as lines:
        for line in lines:
            json.loads(line)
            count += 1
    print(count)


if sys.argv[1] == "record":
    record(sys.argv[2], sys.argv[3:])
else:
    parse(sys.argv[2])
