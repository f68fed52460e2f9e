"""Export against bench, and its memory: export.py WEIGHTS DATA [PART...].

It needs a GPU, or --backend cpu.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import av
import clips
import psutil
import speed
from command_line import parse, run, where

from maskscope.app.media.encodings import H264
from support.running import COMMAND, environment, succeed


def repeated(clip, times):
    path = clip.with_name(f"{clip.stem}-{times}.mp4")
    with av.open(path, "w") as target:
        for turn in range(times):
            with av.open(clip) as source:
                video = source.streams.video[0]
                stream = target.streams[0] if turn else target.add_stream_from_template(video)
                for packet in filter(lambda packet: packet.size, source.demux(video)):
                    shift = turn * video.duration
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + shift,
                        packet.dts + shift,
                        stream,
                    )
                    target.mux(packet)
    return path


def export(source, box, frames, outputs=("masks", "coco"), marks=(), **options):
    """Frames a second from the first mask's file to the last output's, and MiB at the `marks`."""
    with tempfile.TemporaryDirectory() as name:
        folder, memory = Path(name), {}
        names = {"coco": "c.json", "video": "v.mp4", "save-project": "p.maskscope"}
        options |= {output: folder / names.get(output, output) for output in outputs}
        words = [*(f"--{k}={v}" for k, v in options.items()), *(f"--box={text}" for text in box)]
        command = [*COMMAND, "export", source, f"--frames={frames}", *words]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as process:
            for frame in marks:
                while process.poll() is None and not (folder / f"masks/{frame:05}.png").exists():
                    time.sleep(0.02)
                if process.returncode is None:
                    memory[frame] = round(psutil.Process(process.pid).memory_info().rss / 2**20)
        assert process.returncode == 0
        assert len(json.loads((folder / "c.json").read_text())["images"]) == frames
        times = [path.stat().st_mtime for path in folder.glob("**/*.*")]
        return (frames - 1) / (max(times) - min(times)), memory


def placed(given):
    return {name: where(given)[name] for name in ("backend", "decoder")}


def rates(given):
    for objects, size in speed.sam_cases(given, (1, 1024), (8, 1024), (1, 512)):
        work = speed.sam(given, objects, size)
        bench = speed.ours(**work, **where(given))["fps"]
        fps, _ = export(**work, **placed(given), frames=given.frames or clips.FRAMES)
        print(f"{objects} at {size}: {fps:.1f} of {bench:.1f} FPS, {fps / bench:.0%}", flush=True)


def everything(given):
    every = "masks", "coco", "images", "video", "cutout"
    work = speed.sam(given, 1, 1024) | {"backend": given.backend}
    print(f"all five: {export(**work, frames=given.frames or 150, outputs=every)[0]:.1f} FPS")


def video(given):
    """One styled video, beside its encoder alone on frames that are converted already."""
    frames, work = given.frames or 600, speed.road(given)
    with tempfile.TemporaryDirectory() as folder, av.open(work["source"]) as source:
        words = [f"--{name}={value}" for name, value in placed(given).items()]
        model = "none" if given.backend == "cpu" else work["model"]
        outputs, seconds = (f"--video={folder}/v.mp4", "--force"), []
        for count in (1, frames):  # the first is the time to start
            began = time.perf_counter()
            succeed(
                "export", work["source"], f"--model={model}", *words, *outputs, f"--frames={count}"
            )
            seconds.append(time.perf_counter() - began)
        with av.open(f"{folder}/v.mp4") as styled:
            pictures = list(styled.decode(video=0))
        encoder = av.CodecContext.create(H264.codec, "w")
        encoder.width, encoder.height = pictures[0].width, pictures[0].height
        encoder.pix_fmt, encoder.time_base = H264.pixel_format, pictures[0].time_base
        encoder.options, encoder.thread_type = dict(H264.options), "FRAME"
        encoder.framerate, began = source.streams.video[0].average_rate, time.perf_counter()
        for picture in pictures:
            picture.pict_type = 0
            encoder.encode(picture)
        encoder.encode(None)
    ours, alone = (
        (frames - 1) / abs(seconds[1] - seconds[0]),
        frames / (time.perf_counter() - began),
    )
    print(f"one video: {ours:.1f} FPS, and its encoder alone {alone:.1f}; {ours / alone:.0%}")


def memory(given):
    last = given.frames or 10_000
    work = speed.sam(given, 1, 512) | {"source": repeated(clips.video(given, "dog"), 9)}
    length = {"frames": last + max(last // 100, 2), "marks": (last // 10, last)}
    print("FPS, and MiB resident:", *export(**work, **placed(given), **length), flush=True)


PARTS = rates, everything, video, memory

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS))
