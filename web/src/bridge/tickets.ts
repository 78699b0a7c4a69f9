import type { WaitHistory } from "../base/wait_history.js";
import { HandleTable } from "../base/handle_table.js";

export interface Awaited {
  /** Resolves when the core may go on. */
  readonly settled: Promise<unknown>;
  /** Whether what the core does next rests on the GPU's work so far. */
  readonly needsGpu: boolean;
  /** Given where whoever waits should poll the GPU. */
  readonly waits?: WaitHistory | undefined;
}

interface Ticket extends Awaited {
  /** Once settled: hands the result to the core, or throws. */
  deliver?: () => void;
}

/** The requests that the core has made of its devices. */
export class Tickets {
  readonly #tickets = new HandleTable<Ticket>();

  awaited(ticket: number): Awaited {
    return this.#tickets.get(ticket);
  }

  issue<T>(work: Promise<T>, deliver?: (result: T) => void, needsGpu = true, waits?: WaitHistory): number {
    const ticket: Ticket = {
      needsGpu,
      waits,
      settled: work.then(
        (result) => (ticket.deliver = () => deliver?.(result)),
        (error: unknown) =>
          (ticket.deliver = () => {
            throw error;
          }),
      ),
    };
    return this.#tickets.add(ticket);
  }

  /** For what the core awaits of anything but the GPU. Gives 0 for no work. */
  issueIf(work: Promise<unknown> | undefined): number {
    return work ? this.issue(work, undefined, false) : 0;
  }

  poll(id: number): boolean {
    const { deliver } = this.#tickets.get(id);
    if (!deliver) return false;
    this.#tickets.remove(id);
    deliver();
    return true;
  }

  abandon(id: number): void {
    this.#tickets.remove(id);
  }
}
