"""The server against `predict` on loopback: python -m benchmarks.serving MODEL FILE. Needs Linux's /proc."""

import asyncio
import json
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.jobs import sample
from hf_detect import Detector
from hf_detect.inference.detector import scorer_of
from hf_detect.settings.serving import Limits
from tests.support.server import serving_in_a_new_interpreter

ROWS = 512
ROUNDS = 5
CLIENTS = 32
FLOODS = 5
LONE_ROWS = 128


async def client(url, texts, answers):
    """A bare client, since it shares its cores with the server."""
    reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
    for text in texts:
        body = json.dumps({"inputs": text}).encode()
        start = time.perf_counter()
        header = f"POST /detect HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(header.encode() + b"\r\n\r\n" + body)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        answers.append((int(head.split()[1]), time.perf_counter() - start))
    writer.close()


async def load(url, texts_by_client):
    answers = []
    start = time.perf_counter()
    await asyncio.gather(*(client(url, texts, answers) for texts in texts_by_client))
    return time.perf_counter() - start, Counter(status for status, _ in answers), [seconds for _, seconds in answers]


def model_seconds(detector, text):
    """Return the seconds of the model's forward pass, without tokenising and deciding."""
    scorer = scorer_of(detector)
    tokenised = scorer.tokenise([text])
    start = time.perf_counter()
    scorer.run(tokenised)
    return time.perf_counter() - start


def main(model, data):
    texts = sample(data, ROWS)
    detector = Detector.from_pretrained(model)
    alone = []
    served = []
    statuses = Counter()
    waits = []
    with serving_in_a_new_interpreter(model) as server:
        detector.predict(texts[:64])
        asyncio.run(load(server.url, [iter(texts[:64])] * CLIENTS))
        # They take turns, so that a drift in the machine's speed reaches both.
        for _ in range(ROUNDS):
            start = time.perf_counter()
            detector.predict(texts)
            alone.append(time.perf_counter() - start)
            seconds, round_statuses, round_waits = asyncio.run(load(server.url, [iter(texts)] * CLIENTS))
            served.append(seconds)
            statuses += round_statuses
            waits += round_waits
        ratios = np.divide(alone, served)
        p50, p99 = 1000 * np.percentile(waits, [50, 99])
        print(f"predict: {ROWS / np.mean(alone):.0f} texts/s. {CLIENTS} clients: {ROWS / np.mean(served):.0f} texts/s,")
        print(f"{sum(alone) / sum(served):.0%} of predict's ({ratios.min():.0%} to {ratios.max():.0%} by round),")
        print(f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, statuses {dict(statuses)}")
        lone = []
        forward_passes = []
        for start in range(0, LONE_ROWS, 16):
            lone += asyncio.run(load(server.url, [texts[start : start + 16]]))[2]
            forward_passes += [model_seconds(detector, text) for text in texts[start : start + 16]]
        overhead = sum(lone) / sum(forward_passes)
        print(f"A lone client waits {1000 * np.mean(lone):.1f} ms, {overhead:.2f} times the model's pass")
        for _ in range(FLOODS):
            flood = [[texts[number % ROWS]] for number in range(10 * Limits.max_queue)]
            _, statuses, _ = asyncio.run(load(server.url, flood))
            memory = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
            print(f"{len(flood)} at once: statuses {dict(statuses)}, the server then holds {memory >> 10} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
