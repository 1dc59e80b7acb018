import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from processes import Command
from videos import read_video, records

from fpt_mmdet import predict_source
from fpt_mmdet.deploy import video
from fpt_mmdet.deploy.sources import Stream

SECRETS = "agent", "p@ss-w0rd", "t0ken"


@pytest.fixture
def camera(monkeypatch):
    """Serves motion JPEG on loopback. Each connection takes the next of `lengths`, in frames."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(video, "FIRST_PAUSE", 0.01)
    lengths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not lengths:
                return self.send_error(503)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            # The width tells the connections apart; the first is odd.
            image = cv2.imencode(".jpg", np.full((40, 57 + 7 * len(lengths), 3), 99, np.uint8))[1]
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(image)}\r\n\r\n"
            with suppress(OSError):
                for _ in range(lengths.pop(0)):
                    self.wfile.write(head.encode() + image.tobytes() + b"\r\n")
                    time.sleep(0.01)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield (
            "http://{}:{}@127.0.0.1:{port}/live?key={}".format(*SECRETS, port=server.server_port),
            lengths,
        )
        server.shutdown()


def test_a_stream_that_is_cut_comes_back_and_is_then_given_up(camera, predictor, tmp_path):
    url, lengths = camera
    lengths += [40, 40]
    summary = predict_source(predictor, url, tmp_path, reconnects=3)
    assert list(dict.fromkeys(line["width"] for line in records(tmp_path))) == [71, 64]
    assert len(summary.failures) == 1 and "after 3 reconnects" in summary.failures[0]
    frames, _ = read_video(tmp_path / "stream.mp4")
    assert len(frames) >= summary.frames and frames[-1].shape == (40, 72, 3)


def test_a_slow_reader_gets_the_newest_frame(camera):
    url, lengths = camera
    lengths.append(10_000)
    stream = Stream(url, 0, pytest.fail)
    frames = iter(stream)
    first = next(frames)
    while (stream.reader.newest or (None, 0))[1] < first.number + 20:
        time.sleep(0.01)
    assert next(frames).number >= first.number + 20
    frames.close()


def test_ctrl_c_keeps_the_video_and_no_secret_is_shown(camera, trained, tmp_path):
    url, lengths = camera
    lengths += [30, 10_000]
    checkpoint = trained[1] / "epoch_2.pth"
    command = Command("predict", checkpoint, url, "--out=out", cwd=tmp_path)
    command.wait_until(lambda: "Reconnecting" in command.output and not lengths)
    command.signal(signal.SIGINT)
    assert command.wait() == 130 and read_video(tmp_path / "out/stream.mp4")[0]

    shown = command.output + (tmp_path / "out/predictions.jsonl").read_text()
    for sources in (
        [url],
        ["a.jpg", url],
        [url.replace("//", "/")],
    ):  # refused, misplaced, mistyped
        shown += Command("predict", checkpoint, *sources, cwd=tmp_path).fails()
    assert "127.0.0.1" in shown and not any(secret in shown for secret in (*SECRETS, "w0rd"))
