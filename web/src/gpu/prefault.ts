const PAGE = 4096;

/** Makes the system give a new array its memory, which takes longer than filling it. Calls `meanwhile` now and then. */
export function prefaulted(size: number, meanwhile?: () => void): ArrayBuffer {
  const data = new Uint8Array(size);
  for (let page = 1; page * PAGE < size; page++) {
    data[page * PAGE] = 0;
    if (page % 64 === 0) meanwhile?.();
  }
  return data.buffer;
}
