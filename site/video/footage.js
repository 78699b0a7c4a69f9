// The Video page's sources of frames. Each is a video element or an ImageBitmap, and is closed when its signal aborts.
import { unlessAborted } from "../jobs.js";
import { element } from "../shell.js";

const CAMERA_PROBLEMS = {
  NotAllowedError: "Access to the camera was denied. Allow it in the browser's settings for this site, or open a file.",
  NotFoundError: "This device has no camera. Open a file instead.",
  NotReadableError: "Another program is using the camera.",
};

function closeWith(signal, close) {
  if (signal.aborted) close();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
}

async function play(from, signal) {
  const video = element("video", { muted: true, loop: true, playsInline: true, ...from });
  closeWith(signal, () => video.pause());
  await video.play();
  return video;
}

export async function openCamera(signal) {
  if (!navigator.mediaDevices) throw new Error("Browsers offer the camera only over HTTPS, or on localhost.");
  const srcObject = await navigator.mediaDevices
    .getUserMedia({ video: { width: 1280, height: 720 } })
    .catch((error) => {
      throw new Error(CAMERA_PROBLEMS[error.name] ?? `The camera cannot be opened: ${error.message}`);
    });
  closeWith(signal, () => srcObject.getTracks().forEach((track) => track.stop()));
  return play({ srcObject }, signal);
}

export async function openFile(file, signal) {
  try {
    if (file.type.startsWith("image/")) return await createImageBitmap(file);
    const src = URL.createObjectURL(file);
    closeWith(signal, () => URL.revokeObjectURL(src));
    const video = await play({ src }, signal);
    if (!video.videoWidth) throw new Error("it has no picture");
    return video;
  } catch (error) {
    throw new Error(`This browser cannot show ${file.name}: ${error.message}`, { cause: error });
  }
}

function nextFrameOf(video) {
  return new Promise((resolve, reject) => {
    video.requestVideoFrameCallback(resolve);
    video.onerror = () => reject(new Error(`The video cannot be played on: ${video.error.message}`));
    video.onended = () => reject(new Error("The camera has been switched off."));
  });
}

/** A picture once, or a video's frames as they come, as ImageBitmaps that last until the next is asked for. */
export async function* framesOf(source, signal) {
  if (source instanceof ImageBitmap) return yield source;
  while (true) {
    // A video has no frame while it seeks, as it does to loop. So the frame is taken in the same task as this test.
    if (source.readyState >= source.HAVE_CURRENT_DATA) {
      const frame = await createImageBitmap(source);
      try {
        yield frame;
      } finally {
        frame.close();
      }
    }
    await unlessAborted(nextFrameOf(source), signal);
  }
}
