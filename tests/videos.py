"""Make and read small videos, and read what `fpt predict` wrote."""

import json

import cv2
import numpy as np


def write_video(path, frames, rate, size):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, size)
    for frame in np.random.default_rng(0).integers(0, 256, (frames, *size[::-1], 3), np.uint8):
        writer.write(frame)
    writer.release()
    return path


def read_video(path):
    video = cv2.VideoCapture(str(path))
    frames = []
    while (frame := video.read()[1]) is not None:
        frames.append(frame)
    return frames, video.get(cv2.CAP_PROP_FPS)


def records(folder):
    lines = (folder / "predictions.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]
