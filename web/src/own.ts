const collector = new FinalizationRegistry<() => void>((free) => free());

/** Calls `free` when `owner` is collected, or earlier through the returned function. `free` must not hold `owner`. */
export function own(owner: object, free: () => void): () => void {
  collector.register(owner, free, free);
  return () => {
    if (collector.unregister(free)) free();
  };
}
