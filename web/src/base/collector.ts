/** More than any browser lets arrays grow by before it collects. */
const BALLAST_BYTES = 128 << 20;

/**
 * The garbage collector runs by the memory that it sees, so this shows it an array that is never touched, and so takes
 * none. Gives that array.
 */
export function showBallast(): ArrayBuffer | undefined {
  try {
    return new ArrayBuffer(BALLAST_BYTES);
  } catch {
    // A browser collects before it refuses an array.
    return undefined;
  }
}
