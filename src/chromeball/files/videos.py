"""Video files, decoded by PyAV. Importing this needs the `clips` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.clips import SEQUENCE_FPS, SMALL_SIDE, Frame, KeptFrame
from chromeball.files.decoded import Coding, Picture
from chromeball.files.sources import check_file, check_size
from chromeball.progress import log

_CONTAINERS = "mov,matroska,avi,mpegts,mxf"
"""FFmpeg's names. Others, such as playlists, would have it open further files or addresses."""
_MISSING_SECONDS = 0.25
"""A video that ends this much sooner than its header says was cut short."""


class Video:
    def __init__(self, path: Path, kept_side: int) -> None:
        """`kept_side` is the longer side of the frames that are kept."""
        check_file(path)
        self.path, self.kept_side = path, kept_side
        self.first_frame = 1
        self.size = (0, 0)
        self.fov_degrees: float | None = None
        self._for_tracking, self._for_keeping = VideoReformatter(), VideoReformatter()
        with self._opened() as (container, stream):
            self.fps = float(stream.guessed_rate or stream.average_rate or SEQUENCE_FPS)
            if stream.average_rate and self.fps > 4 * stream.average_rate:  # a clock's rate, and no frames'
                self.fps = float(stream.average_rate)
            self.frames: int | None = stream.frames or None
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._seconds = _stated_seconds(container, stream)
        self._is_damaged = False

    def __iter__(self) -> Iterator[Frame]:
        start, seconds, count = None, -1 / self.fps, 0
        with self._opened() as (container, stream):
            stream.thread_type = "AUTO"
            for decoded in self._sound_frames(container, stream):
                start = decoded.time if start is None else start
                is_timed = decoded.time is not None and decoded.time - start > seconds
                seconds = decoded.time - start if is_timed else seconds + 1 / self.fps
                count += 1
                yield self._frame(decoded, seconds)
        require(count, f"{self.path}: none of its frames can be decoded; it is damaged, or in an unknown codec")
        if self._is_damaged or seconds + 1 / self.fps < self._seconds - _MISSING_SECONDS:
            log.warning("%s: is damaged or cut short; using its %d sound frames, to %.2f s", self.path, count, seconds)

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        try:
            container = av.open(f"file:{self.path}", container_options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            raise ChromeballError(
                f"{self.path}: cannot be opened as a video ({cause(error)}); it is none, or has lost its index, "
                "as an MP4 or MOV does whose recording or copying was cut short"
            ) from error
        with container:
            is_cover = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & is_cover]
            require(streams, f"{self.path}: holds no video")
            require(streams[0].codec_context, f"{self.path}: its codec is unknown; convert it to H.264 or ProRes")
            check_size(str(self.path), streams[0].width or 1, streams[0].height or 1, "a frame")
            yield container, streams[0]

    def _sound_frames(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Damage spreads to the frames that are predicted from it, so all are dropped until the next key frame."""
        is_sound = True
        for decoded in self._decoded(container, stream):
            if decoded is None or decoded.is_corrupt:
                is_sound, self._is_damaged = False, True
            elif is_sound := is_sound or decoded.key_frame:
                yield decoded

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
        """None stands for a failure."""
        for packet in _packets(container, stream):
            self._is_damaged |= packet is None or packet.is_corrupt
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                yield None

    def _frame(self, decoded: av.VideoFrame, seconds: float) -> Frame:
        if not any(self.size):
            self._stored_size = max(round(decoded.width * self._pixel_aspect), 1), decoded.height
            self._quarter_turns = round(decoded.rotation / 90) % 4
            self.size = self._stored_size[::-1] if self._quarter_turns % 2 else self._stored_size
        coding = Coding(int(decoded.color_primaries), int(decoded.color_trc))
        small = self._upright(self._for_tracking, decoded, SMALL_SIDE, "rgb24")
        return Frame(seconds, small, partial(self._keep, decoded, coding), coding)

    def _keep(self, decoded: av.VideoFrame, coding: Coding) -> KeptFrame:
        levels = self._upright(self._for_keeping, decoded, self.kept_side, "rgb48le" if coding.is_hdr else "rgb24")
        return partial(Picture.of_levels, levels, None, coding)

    def _upright(self, scaler: VideoReformatter, decoded: av.VideoFrame, longest: int, layout: str) -> np.ndarray:
        shrink = max(max(self._stored_size) / longest, 1)
        width, height = (max(round(side / shrink), 1) for side in self._stored_size)
        try:
            levels = scaler.reformat(decoded, width, height, layout, interpolation="AREA").to_ndarray()
        except av.FFmpegError as error:
            raise ChromeballError(f"{self.path}: its colours cannot be converted ({cause(error)})") from error
        return np.ascontiguousarray(np.rot90(levels, self._quarter_turns))


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet | None]:
    """Up to where the file can be read. The last one empties the decoder."""
    try:
        yield from container.demux(stream)
    except av.FFmpegError:
        yield None


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """0 if it is not known. A container's own length may be that of its sound."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
