export type Free = (wasCollected: boolean) => void;

const collector = new FinalizationRegistry<Free>((free) => free(true));

/** Calls `free` when `owner` is collected, or earlier through the returned function. `free` must not hold `owner`. */
export function own(owner: object, free: Free): () => void {
  collector.register(owner, free, free);
  return () => {
    if (collector.unregister(free)) free(false);
  };
}
